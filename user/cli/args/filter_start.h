/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include <stdbool.h>

/*
 * Whether the words, at least one, begin as a filter does, and not as a command or an interface.
 * Only the start is judged, so that a mistake further on is reported as one in the filter.
 */
bool starts_filter(int count, char **words);
