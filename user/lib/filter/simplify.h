/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include "steps.h"

/* Fills in what follows from the code. Returns whether any IPv4 packet can match, or -ENOMEM. */
int filter_simplify(struct filter *filter);
