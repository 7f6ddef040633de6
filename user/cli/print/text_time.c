// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "print.h"

#include <time.h>

#define NUMBER_WIDTH 5

void cache_local_second(struct lines *lines, uint64_t time_ns)
{
	static const char *const formats[] = {
		[TIME_CLOCK] = "%H:%M:%S.", [TIME_ISO] = "%Y-%m-%dT%H:%M:%S."
	};
	time_t second = (time_t)(time_ns / NS_PER_SEC);
	struct snippet *text = &lines->second.text, *zone = &lines->zone;
	struct tm local;

	lines->second.start_ns = second * NS_PER_SEC;
	lines->second.end_ns = lines->second.start_ns + NS_PER_SEC;
	if (lines->options->time_style == TIME_EPOCH) {
		text->len = PUT(put_u64(text->text, second), ".") - text->text;
		return;
	}
	localtime_r(&second, &local);
	text->len = strftime(text->text, sizeof(text->text), formats[lines->options->time_style],
			     &local);
	if (lines->options->time_style == TIME_ISO) {
		strftime(zone->text, sizeof(zone->text), "%z", &local);
		memmove(zone->text + 4, zone->text + 3, 2);
		zone->text[3] = ':';
		zone->len = strlen("+00:00");
	}
}

static char *put_two_digits(char *to, uint32_t value)
{
	return mempcpy(to, four_digits[value] + 2, 2);
}

/* Hours go on past a day, and a file's packets may be out of order. */
static char *put_time_since(char *to, uint64_t since_ns, uint64_t time_ns, bool nano)
{
	uint64_t ns = time_ns - since_ns, seconds, hours;

	if (time_ns < since_ns) {
		ns = since_ns - time_ns;
		to = PUT(to, "-");
	}
	seconds = ns / NS_PER_SEC;
	hours = seconds / 3600;
	to = hours < 100 ? put_two_digits(to, hours) : put_u32(to, hours);
	to = put_two_digits(PUT(to, ":"), seconds / 60 % 60);
	to = put_two_digits(PUT(to, ":"), seconds % 60);
	return put_fraction(PUT(to, "."), ns % NS_PER_SEC, nano);
}

static char *put_number(char *to, const struct lines *lines)
{
	char *end = put_u64(to, lines->count);

	while (lines->align && end < to + NUMBER_WIDTH)
		*end++ = ' ';
	return PUT(end, " ");
}

char *put_line_start(char *to, struct lines *lines, uint64_t time_ns)
{
	const struct lines_options *options = lines->options;
	bool nano = options->precision == PRECISION_NANO;

	lines->count++;
	if (options->number)
		to = put_number(to, lines);
	if (options->time_style == TIME_NONE)
		return to;
	if (options->time_style != TIME_DELTA && options->time_style != TIME_ELAPSED)
		return PUT(put_absolute_time(to, lines, time_ns, nano), " ");
	/* Cut before subtracting, so that the deltas add up to the elapsed time. */
	if (!nano)
		time_ns -= time_ns % 1000;
	if (lines->count == 1)
		lines->since_ns = time_ns;
	to = put_time_since(to, lines->since_ns, time_ns, nano);
	if (options->time_style == TIME_DELTA)
		lines->since_ns = time_ns;
	return PUT(to, " ");
}
