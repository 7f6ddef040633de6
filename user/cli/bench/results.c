// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "results.h"

#include <math.h>

#define NOISE_LIMIT    0.25 /* of a cost */
#define RATE_TOLERANCE 0.9

double total_ns(const struct cost *cost)
{
	return cost->kernel_ns + cost->process_ns;
}

bool is_noisy(const struct cost *cost)
{
	return cost->spread_ns > NOISE_LIMIT * total_ns(cost);
}

/* A peer's command may filter, so only its own word tells whether it lost any. */
bool lost_packets(const struct results *results, unsigned int i)
{
	const struct contender *contender = &results->contenders[i];

	if (contender->dropped != UNKNOWN_COUNT)
		return contender->dropped;
	return contender->captured < results->costs[i].sent;
}

double ratio_of(const struct results *results, unsigned int i, unsigned int baseline)
{
	if (lost_packets(results, baseline) || lost_packets(results, i) ||
	    is_noisy(&results->costs[baseline]) || is_noisy(&results->costs[i]))
		return NAN;
	return total_ns(&results->costs[i]) / total_ns(&results->costs[baseline]);
}

unsigned int baseline_of(const struct results *results, unsigned int i)
{
	enum work work = results->contenders[i].work;
	unsigned int first = i;

	if (work == WORK_UNKNOWN)
		return 0;
	for (unsigned int other = 0; other < results->count; other++) {
		if (results->contenders[other].work != work)
			continue;
		if (results->contenders[other].is_ipring)
			return other;
		if (other < first)
			first = other;
	}
	return first;
}

bool fell_behind(const struct results *results)
{
	return results->costs[0].packets_per_second <
	       RATE_TOLERANCE * (double)results->workload->rate;
}
