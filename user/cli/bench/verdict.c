// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "bench.h"

#include <math.h>
#include <stdio.h>
#include <sys/param.h>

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

void print_traffic(const struct workload *workload)
{
	static const char *const directions[] = { "in and out", "incoming", "outgoing" };
	const char *direction = directions[workload->direction], *noun = workload->preset->noun;
	const char *family = workload->family == BENCH_IPV6 ? " IPv6" : "";

	if (workload->observed)
		printf("traffic like that on %s", workload->observed->interfaces);
	else if (workload->preset->is_stream)
		fputs(noun, stdout);
	else if (workload->preset->mix)
		printf("a mix of%s %s, %s", family, noun, direction);
	else
		printf("%u-byte%s %s, %s", workload->frame_size, family, noun, direction);
}

/* The contender that ipring is compared with in this work, or -1. */
static int rival_in(const struct results *results, enum work work)
{
	int rival = -1;

	for (unsigned int i = 0; i < results->count; i++) {
		const struct contender *contender = &results->contenders[i];

		if (contender->work != work || contender->is_ipring ||
		    !results->contenders[baseline_of(results, i)].is_ipring)
			continue;
		if (rival < 0 || contender->is_best_rival)
			rival = (int)i;
	}
	return rival;
}

static void print_comparison(const struct results *results, unsigned int rival)
{
	static const char *const tasks[WORK_KINDS] = {
		[WORK_UNKNOWN] = "",
		[WORK_HANDLER] = " to hand packets to a program",
		[WORK_TEXT] = " to print packets",
		[WORK_WRITE] = " to write packets to /dev/null",
		[WORK_FLOWS] = " to count flows",
	};
	unsigned int own = baseline_of(results, rival);
	const struct cost *ours = &results->costs[own], *theirs = &results->costs[rival];
	const char *we = results->contenders[own].title, *they = results->contenders[rival].title;
	const char *task = tasks[results->contenders[rival].work];
	double ratio = ratio_of(results, rival, own), factor = MAX(ratio, 1 / ratio);

	if (lost_packets(results, own) || lost_packets(results, rival))
		printf("%s lost packets%s%s", lost_packets(results, own) ? we : they,
		       *task ? " when asked" : "", task);
	else if (isnan(ratio))
		printf("the noise hides whether %s takes less CPU than %s%s", we, they, task);
	else if (fabs(total_ns(ours) - total_ns(theirs)) <
		 sqrt(ours->spread_ns * ours->spread_ns + theirs->spread_ns * theirs->spread_ns))
		printf("%s takes about as much CPU as %s%s", we, they, task);
	else
		printf("%s takes %.*f times %s CPU than %s%s", we, (factor < 10), factor,
		       (ratio > 1) ? "less" : "more", they, task);
}

static void print_first_cost(const struct results *results)
{
	const char *name = results->contenders[0].title;

	if (lost_packets(results, 0))
		printf("%s lost packets", name);
	else if (is_noisy(&results->costs[0]))
		printf("the noise hides how much CPU %s takes", name);
	else
		printf("%s takes %.0f ns of CPU a packet", name, total_ns(&results->costs[0]));
}

void print_verdict(const struct results *results)
{
	unsigned int rivals[CONTENDERS_MAX], count = 0;
	double rate = (double)results->workload->rate;

	fputs("For ", stdout);
	print_traffic(results->workload);
	if (fell_behind(results))
		rate = results->costs[0].packets_per_second;
	if (results->workload->rate)
		printf(", at %.0f packets a second", rate);
	fputs(", ", stdout);
	for (unsigned int i = 0; i < results->count; i++) {
		enum work work = results->contenders[i].work;

		if (work == WORK_UNKNOWN || rival_in(results, work) == (int)i)
			rivals[count++] = i;
	}
	for (unsigned int i = 0; i < count; i++) {
		if (i)
			fputs(i == count - 1 ? ", and " : ", ", stdout);
		print_comparison(results, rivals[i]);
	}
	if (!count)
		print_first_cost(results);
	fputs(".\n", stdout);
}
