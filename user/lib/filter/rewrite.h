/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include "steps.h"

/*
 * Sets *rewritten to text for libpcap, to free(). Returns 0 if it has no words, or else about how
 * many tests libpcap would make of it.
 */
int filter_rewrite(const char *expression, char **rewritten, struct ipring_error *error);
