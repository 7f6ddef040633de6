/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The first column of a text line. */
#include "line.h"

void cache_local_second(struct lines *lines, uint64_t time_ns);

static always_inline char *put_fraction(char *to, uint32_t ns, bool nano)
{
	uint32_t us = ns / 1000;

	memcpy(to, four_digits[us / 10000] + 2, 2);
	to = put_four_digits(to + 2, us % 10000);
	return nano ? mempcpy(to, four_digits[ns % 1000] + 1, 3) : to;
}

/* For TIME_CLOCK, TIME_EPOCH and TIME_ISO. */
static always_inline char *put_absolute_time(char *to, struct lines *lines, uint64_t time_ns,
					     bool nano)
{
	if (unlikely(time_ns >= lines->second.end_ns || time_ns < lines->second.start_ns))
		cache_local_second(lines, time_ns);
	to = put_snippet(to, &lines->second.text);
	to = put_fraction(to, time_ns - lines->second.start_ns, nano);
	return lines->zone.len ? put_snippet(to, &lines->zone) : to;
}

/* The packet's number and its time as the options ask for them, each with a space after it. */
char *put_line_start(char *to, struct lines *lines, uint64_t time_ns);
