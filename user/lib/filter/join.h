/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include "steps.h"

/* Sets the code and the ranges, in time that grows only as the text does. */
int filter_compile_long(struct filter *filter, const char *rewritten, struct ipring_error *error);
