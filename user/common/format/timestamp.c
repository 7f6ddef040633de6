// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "timestamp.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "macros.h"

#define DIGITS	      "0123456789"
#define SECONDS_A_DAY 86400
/* Eight digits are a date. */
#define EPOCH_DIGITS_MIN 9
#define EPOCH_DIGITS_MAX 10

static const char not_a_time[] =
	"is not a time such as 2025-03-09, '2025-03-09 14:30' or 2025-03-09T14:30:05.25+01:00";

/* Each of these takes something off the text if it is there. */

static bool take_one_of(const char **text, const char *characters)
{
	if (!**text || !strchr(characters, **text))
		return false;
	++*text;
	return true;
}

static bool take_number(const char **text, size_t digits, int *number)
{
	if (strspn(*text, DIGITS) < digits)
		return false;
	for (*number = 0; digits--; ++*text)
		*number = 10 * *number + **text - '0';
	return true;
}

/* People leave out a leading zero. */
static bool take_short_number(const char **text, int *number)
{
	return take_number(text, 2, number) || take_number(text, 1, number);
}

static bool take_fraction(const char **text, uint64_t *ns)
{
	if (!take_one_of(text, ".,"))
		return true;
	if (!isdigit((unsigned char)**text))
		return false;
	for (uint64_t unit = NS_PER_SEC / 10; isdigit((unsigned char)**text); unit /= 10, ++*text)
		*ns += unit * (**text - '0');
	return true;
}

static bool take_date(const char **text, struct tm *time)
{
	bool taken;

	if (!take_number(text, 4, &time->tm_year))
		return false;
	if (take_one_of(text, "-"))
		taken = take_short_number(text, &time->tm_mon) && take_one_of(text, "-") &&
			take_short_number(text, &time->tm_mday);
	else
		taken = take_number(text, 2, &time->tm_mon) && take_number(text, 2, &time->tm_mday);
	time->tm_year -= 1900;
	time->tm_mon--;
	return taken;
}

static bool take_time_of_day(const char **text, struct tm *time, uint64_t *ns)
{
	int *const fields[] = { &time->tm_min, &time->tm_sec };

	if (!take_short_number(text, &time->tm_hour))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		bool has_colon = take_one_of(text, ":");

		if (!take_number(text, 2, fields[i]))
			return !has_colon;
	}
	return take_fraction(text, ns);
}

static bool take_offset(const char **text, long *seconds)
{
	bool west = **text == '-';
	int hours, minutes = 0;

	if (!strcasecmp(*text, "Z") || !strcasecmp(*text, "UTC")) {
		*text += strlen(*text);
		return true;
	}
	if (!take_one_of(text, "+-") || !take_number(text, 2, &hours))
		return false;
	if ((take_one_of(text, ":") || **text) && !take_number(text, 2, &minutes))
		return false;
	*seconds = (hours * 3600L + minutes * 60L) * (west ? -1 : 1);
	return hours < 24 && minutes < 60;
}

/* The seconds since 1970 if the time were UTC's. Takes 24:00 and a leap second, as ISO does. */
static bool count_seconds(struct tm time, uint64_t ns, time_t *seconds)
{
	struct tm day = { .tm_year = time.tm_year, .tm_mon = time.tm_mon, .tm_mday = time.tm_mday };
	bool ends_day = time.tm_hour == 24 && !time.tm_min && !time.tm_sec && !ns;

	*seconds = timegm(&day) + time.tm_hour * 3600L + time.tm_min * 60L + time.tm_sec;
	return day.tm_mon == time.tm_mon && day.tm_mday == time.tm_mday &&
	       (time.tm_hour < 24 || ends_day) && time.tm_min < 60 && time.tm_sec <= 60;
}

static long local_offset_at(time_t seconds)
{
	struct tm local;

	return localtime_r(&seconds, &local) ? local.tm_gmtoff : 0;
}

/* mktime() would guess where the clocks change, so try the offsets of the days around. */
static const char *find_local_offset(time_t seconds, bool is_date, long *offset)
{
	long before, after;
	bool fits_before, fits_after;

	tzset();
	before = local_offset_at(seconds - SECONDS_A_DAY);
	after = local_offset_at(seconds + SECONDS_A_DAY);
	fits_before = local_offset_at(seconds - before) == before;
	fits_after = local_offset_at(seconds - after) == after;
	*offset = fits_after && !fits_before ? after : before;
	/* A day has one beginning, even where the clocks change at midnight. */
	if (is_date || before == after || fits_before != fits_after)
		return NULL;
	if (fits_before)
		return "comes twice in local time, as the clocks go back: add an offset such as +01:00";
	return "does not exist in local time, as the clocks go forward: add an offset such as +01:00";
}

static uint64_t clamped_ns(time_t seconds, uint64_t ns)
{
	if (seconds < 0)
		return 0;
	return (uint64_t)seconds < UINT64_MAX / NS_PER_SEC ? seconds * NS_PER_SEC + ns : UINT64_MAX;
}

static const char *parse_epoch(const char *text, uint64_t *time_ns)
{
	size_t digits = strspn(text, DIGITS);
	const char *rest = text + digits;
	uint64_t ns = 0;

	if (!digits || !take_fraction(&rest, &ns) || *rest)
		return not_a_time;
	if (digits > EPOCH_DIGITS_MAX)
		return "is too large for seconds since 1970";
	*time_ns = clamped_ns(strtoll(text, NULL, 10), ns);
	return NULL;
}

bool timestamp_lacks_date(const char *text)
{
	int hour;

	return take_short_number(&text, &hour) && *text == ':';
}

const char *timestamp_parse(const char *text, uint64_t *time_ns)
{
	size_t digits = strspn(text, DIGITS);
	const char *problem = NULL;
	struct tm time = { 0 };
	bool has_time, is_local;
	uint64_t ns = 0;
	long offset = 0;
	time_t seconds;

	if (take_one_of(&text, "@") || digits >= EPOCH_DIGITS_MIN || text[digits] == '.')
		return parse_epoch(text, time_ns);
	if (!take_date(&text, &time))
		return not_a_time;
	has_time = take_one_of(&text, "Tt _");
	if (has_time && !take_time_of_day(&text, &time, &ns))
		return not_a_time;
	take_one_of(&text, " ");
	is_local = !*text;
	if (!is_local && (!take_offset(&text, &offset) || *text))
		return not_a_time;
	if (!count_seconds(time, ns, &seconds))
		return "is not in the calendar, or not on the clock";
	if (is_local)
		problem = find_local_offset(seconds, !has_time, &offset);
	*time_ns = clamped_ns(seconds - offset, ns);
	return problem;
}
