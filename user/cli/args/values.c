// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "args.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"
#include "run/messages.h"

#define SECONDS_MIN 0.001
#define SECONDS_MAX 1e9

int parse_count(struct argument argument, uint64_t min, uint64_t max, uint64_t *count)
{
	char *end;

	errno = 0;
	*count = strtoull(argument.value, &end, 10);
	if (isdigit((unsigned char)*argument.value) && !*end && !errno && *count >= min &&
	    *count <= max)
		return 0;
	if (max == UINT64_MAX)
		return usage_error("--%s: '%s' is not a whole number of at least %" PRIu64,
				   argument.name, argument.value, min);
	return usage_error("--%s: '%s' is not a whole number from %" PRIu64 " to %" PRIu64,
			   argument.name, argument.value, min, max);
}

/* Digits and a point only: strtod() alone would take signs, "nan" and hexadecimal. */
static double read_decimal(const char *text, const char **rest)
{
	char *end;
	double value = strtod(text, &end);

	*rest = end;
	return (size_t)(end - text) == strspn(text, "0123456789.") ? value : 0;
}

int parse_size(struct argument argument, uint64_t bare_unit, uint64_t max, uint64_t *bytes)
{
	static const char prefixes[] = "KMGT";
	const char *unit, *prefix;
	double size = read_decimal(argument.value, &unit);

	prefix = *unit ? strchr(prefixes, toupper((unsigned char)*unit)) : NULL;
	if (prefix && (!unit[1] || !strcasecmp(unit + 1, "B") || !strcasecmp(unit + 1, "iB")))
		size *= (double)(1ULL << 10 * (prefix - prefixes + 1));
	else
		size *= *unit ? 0 : (double)bare_unit;
	if (size < 1)
		return usage_error("--%s: '%s' is not a size such as 256K, 16M or 1G",
				   argument.name, argument.value);
	if (size > (double)max)
		return usage_error("--%s: '%s' is above the limit of %" PRIu64 "G", argument.name,
				   argument.value, max >> 30);
	*bytes = (uint64_t)size;
	return 0;
}

int parse_seconds(struct argument argument, uint64_t *ns)
{
	const char *rest;
	double seconds = read_decimal(argument.value, &rest);

	if (*rest || seconds < SECONDS_MIN || seconds > SECONDS_MAX)
		return usage_error("--%s: '%s' is not a number of seconds from %g to %.0f",
				   argument.name, argument.value, SECONDS_MIN, SECONDS_MAX);
	*ns = (uint64_t)(seconds * 1e6 + 0.5) * 1000;
	return 0;
}

int parse_choice(struct argument argument, const char *choices, unsigned int *index)
{
	const char *choice = choices;

	for (*index = 0;; ++*index) {
		size_t len = strcspn(choice, "|");

		if (len == strlen(argument.value) && !strncasecmp(choice, argument.value, len))
			return 0;
		if (!choice[len])
			return usage_error("--%s: '%s' is not one of %s", argument.name,
					   argument.value, choices);
		choice += len + 1;
	}
}

int refuse_words(int count, char **words)
{
	return count ? usage_error("unexpected '%s'; see --help", *words) : 0;
}

char *join_words(int count, char **words)
{
	size_t size = 1;
	char *text, *end;

	for (int i = 0; i < count; i++)
		size += strlen(words[i]) + 1;
	end = text = calloc(1, size);
	for (int i = 0; text && i < count; i++)
		end = stpcpy(i ? stpcpy(end, " ") : end, words[i]);
	return text;
}
