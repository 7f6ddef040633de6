// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Which group of owners has a counter, over more time than a live test can take. */
#include "export/export.h"
#include "unit.h"

static struct owner_totals totals;

static void count(int group, uint64_t now)
{
	const struct ipring_amount amounts[2] = { [OUT] = { 1, 100 } };
	char labels[16];

	snprintf(labels, sizeof(labels), "%d", group);
	assert_int_equal(owner_totals_add(&totals, labels, amounts, now), 0);
}

static void only_a_group_that_has_long_been_silent_gives_way(void **state)
{
	for (int group = 0; group < OWNER_TOTALS_MAX; group++)
		count(group, 1 + group);
	count(0, SERIES_KEPT_NS);
	count(-1, SERIES_KEPT_NS);
	assert_int_equal(totals.other.bytes[OUT], 100);
	count(-1, SERIES_KEPT_NS + 3);
	count(-1, SERIES_KEPT_NS + 3);
	count(1, SERIES_KEPT_NS + 3);
	assert_int_equal(totals.all[0].bytes[OUT], 200);
	assert_string_equal(totals.all[1].labels, "-1");
	assert_int_equal(totals.all[1].bytes[OUT], 200);
	assert_int_equal(totals.other.bytes[OUT], 200);
	owner_totals_free(&totals);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_a_group_that_has_long_been_silent_gives_way),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
