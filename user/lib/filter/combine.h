/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include "tree.h"

/* Sets the code and the ranges, in time that grows only as the text does. */
int filter_combine(struct filter *filter, struct tree *tree);
