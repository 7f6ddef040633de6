// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* The benchmark's interval covers a repeated run. */
#include <math.h>
#include <stdlib.h>

#include "bench/bench.h"
#include "unit.h"

#define TRIALS 2000

static struct estimate made_up_run(void)
{
	double parts[RUN_PARTS];

	for (int i = 0; i < RUN_PARTS; i++)
		parts[i] = 100 + 50 * drand48();
	return estimate_from(parts);
}

static void the_spread_covers_95_in_100_repeats(void **state)
{
	int covered = 0;

	srand48(1);
	for (int trial = 0; trial < TRIALS; trial++) {
		struct estimate first = made_up_run();

		covered += fabs(made_up_run().mean - first.mean) <= first.spread;
	}
	assert_in_range(covered, TRIALS * 94 / 100, TRIALS * 98 / 100);
}

static void a_lasting_change_is_noise_and_a_lag_is_not(void **state)
{
	double changed[RUN_PARTS], lagging[RUN_PARTS];

	for (int i = 0; i < RUN_PARTS; i++) {
		changed[i] = i < RUN_PARTS / 2 ? 0 : 200;
		lagging[i] = i % 2 ? 0 : 200;
	}
	assert_true(estimate_from(changed).spread > 100);
	assert_true(lagging_spread(changed) > 100);
	assert_true(lagging_spread(lagging) < 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_spread_covers_95_in_100_repeats),
		cmocka_unit_test(a_lasting_change_is_noise_and_a_lag_is_not),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
