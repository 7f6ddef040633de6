/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include "program.h"

/* Makes a version of the code for each family, and sets can_match. Returns 0 or -ENOMEM. */
int filter_simplify(struct filter *filter);

/* Puts the versions for these families in use. Returns whether any of them can match. */
bool filter_use_families(struct filter *filter, uint32_t families);

/* Which families a piece of code can match, or -ENOMEM. */
int filter_families_of(const struct code *code);
