// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "json.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "escape.h"

void print_json_start(const struct contender *contender)
{
	char name[ESCAPED_SIZE(sizeof(contender->name))];

	*escape(name, contender->name, strlen(contender->name), ESCAPE_JSON) = '\0';
	printf("{\"contender\":\"%s\"", name);
}

void print_json_count(const char *key, uint64_t count)
{
	if (count != UNKNOWN_COUNT)
		printf(",\"%s\":%" PRIu64, key, count);
}
