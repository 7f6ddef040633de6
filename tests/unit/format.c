// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* The command's appenders, escapes and parsers, against the C library where it has the same. */
#include <arpa/inet.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "args/args.h"
#include "escape.h"
#include "format/append.h"
#include "run/messages.h"
#include "unit.h"

static void numbers_and_addresses_match_printf(void **state)
{
	char ours[32 + PUT_SLACK], theirs[32];

	srandom(1);
	for (int i = 0; i < 200000; i++) {
		uint64_t value = ((uint64_t)random() << 33 ^ random()) >> i % 64;

		*put_u64(ours, value) = '\0';
		sprintf(theirs, "%" PRIu64, value);
		assert_string_equal(ours, theirs);
		*put_ipv4(ours, (const uint8_t *)&value) = '\0';
		assert_string_equal(ours, inet_ntop(AF_INET, &value, theirs, sizeof(theirs)));
	}
}

static void times_cross_seconds_both_ways(void **state)
{
	struct time_cache cache = { 0 };
	char text[40 + PUT_SLACK];

	*put_rfc3339(text, &cache, 951868800 * NS_PER_SEC) = '\0';
	assert_string_equal(text, "2000-03-01T00:00:00.000000000Z");
	*put_rfc3339(text, &cache, 951868800 * NS_PER_SEC - 1) = '\0';
	assert_string_equal(text, "2000-02-29T23:59:59.999999999Z");
}

static void expect_escaped(const char *bytes, enum escape_style style, const char *expected)
{
	char text[ESCAPED_SIZE(32)];

	*escape(text, bytes, strlen(bytes), style) = '\0';
	assert_string_equal(text, expected);
}

static void escapes_keep_text_and_disarm_the_rest(void **state)
{
	expect_escaped("a b\n\033", ESCAPE_COLUMN, "a\\x20b\\x0a\\x1b");
	expect_escaped("caf\xc3\xa9 \xc2\x9b", ESCAPE_MESSAGE, "caf\xc3\xa9 \\xc2\\x9b");
	expect_escaped("\"\xff", ESCAPE_JSON, "\\u0022\\\\xff");
}

static int parse_buffer(const char *text, uint64_t *bytes)
{
	return parse_size((struct argument){ "buffer", text }, 1024, 1 << 30, bytes);
}

static void sizes_take_units_and_refuse_junk(void **state)
{
	const char *const wrong[] = { "", "-1", "1X", "2G", "18446744073709551617" };
	uint64_t bytes;

	assert_int_equal(parse_buffer("256", &bytes), 0);
	assert_int_equal(bytes, 256 << 10);
	assert_int_equal(parse_buffer("16M", &bytes), 0);
	assert_int_equal(bytes, 16 << 20);
	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
		assert_int_equal(parse_buffer(wrong[i], &bytes), -EUSAGE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(numbers_and_addresses_match_printf),
		cmocka_unit_test(times_cross_seconds_both_ways),
		cmocka_unit_test(escapes_keep_text_and_disarm_the_rest),
		cmocka_unit_test(sizes_take_units_and_refuse_junk),
	};

	put_init();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
