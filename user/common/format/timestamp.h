/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* A point in time as people type it, for both the command and the Python module. */
#include <stdbool.h>
#include <stdint.h>

/* Whether the text begins like 09:30, and so needs a date before it. */
bool timestamp_lacks_date(const char *text);

/*
 * Takes ISO 8601, in local time unless it has an offset, or seconds since 1970. A time that no
 * packet can have becomes 0 or UINT64_MAX. Returns NULL, or what is wrong, in words that follow the
 * text.
 */
const char *timestamp_parse(const char *text, uint64_t *time_ns);
