// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* ipring bench: the CPU that each contender adds to a packet, as a table, bars or JSON. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <sys/param.h>

#include "compare.h"
#include "json.h"
#include "measure.h"
#include "progress.h"
#include "run/messages.h"

/* A flood has no rate of its own, so its share of a core is given for this one. */
#define REFERENCE_RATE 100000
#define NOISE_LIMIT    0.25 /* of a cost */
#define BAR_WIDTH      50

struct results {
	const struct workload *workload;
	const struct contender *contenders;
	unsigned int count;
	struct cost costs[CONTENDERS_MAX + 1];
};

static double total_ns(const struct cost *cost)
{
	return cost->kernel_ns + cost->process_ns;
}

static bool is_noisy(const struct cost *cost)
{
	return cost->spread_ns > NOISE_LIMIT * total_ns(cost);
}

static uint64_t rate_of(const struct workload *workload)
{
	return workload->rate ?: REFERENCE_RATE;
}

static double core_share(const struct results *results, const struct cost *cost)
{
	return total_ns(cost) * (double)rate_of(results->workload) / NS_PER_SEC;
}

/* A peer's command may filter, so only its own word tells whether it lost any. */
static bool lost_packets(const struct results *results, unsigned int i)
{
	const struct contender *contender = &results->contenders[i];

	if (contender->dropped != UNKNOWN_COUNT)
		return contender->dropped;
	return contender->captured < results->costs[i].sent;
}

/* To the first contender, or NAN where it would mislead. */
static double ratio_of(const struct results *results, unsigned int i)
{
	if (lost_packets(results, 0) || lost_packets(results, i) || is_noisy(&results->costs[0]) ||
	    is_noisy(&results->costs[i]))
		return NAN;
	return total_ns(&results->costs[i]) / total_ns(&results->costs[0]);
}

static void print_json(const struct results *results)
{
	for (unsigned int i = 0; i < results->count; i++) {
		const struct cost *cost = &results->costs[i];

		print_json_start(&results->contenders[i]);
		printf(",\"ns_per_packet\":%.1f,\"kernel_ns\":%.1f,\"process_ns\":%.1f"
		       ",\"spread_ns\":%.1f,\"noisy\":%s,\"core_share\":%.5f",
		       total_ns(cost), cost->kernel_ns, cost->process_ns, cost->spread_ns,
		       is_noisy(cost) ? "true" : "false", core_share(results, cost));
		print_json_count("core_share_at_pps", rate_of(results->workload));
		print_json_count("sent", cost->sent);
		print_json_count("captured", results->contenders[i].captured);
		print_json_count("dropped", results->contenders[i].dropped);
		if (!isnan(ratio_of(results, i)))
			printf(",\"ratio\":%.2f", ratio_of(results, i));
		if (results->workload->preset == PRESET_BULK)
			printf(",\"gbit_per_s\":%.2f,\"bare_gbit_per_s\":%.2f",
			       cost->bits_per_second / 1e9,
			       results->costs[results->count].bits_per_second / 1e9);
		puts("}");
	}
}

static void print_workload(const struct workload *workload)
{
	static const char *const directions[] = { "in and out", "incoming", "outgoing" };

	if (workload->preset == PRESET_BULK)
		printf("One TCP stream with offloads");
	else if (workload->preset == PRESET_MIX)
		printf("A mix of TCP, UDP and DNS, %s", directions[workload->direction]);
	else
		printf("%u-byte frames, %s", workload->frame_size, directions[workload->direction]);
	if (workload->rate)
		printf(", %" PRIu64 " a second", workload->rate);
	printf(", %u sender%s. CPU in ns a packet:\n\n", workload->senders,
	       workload->senders == 1 ? "" : "s");
}

/* In place of a row of figures. */
static bool print_if_noisy(const struct results *results, unsigned int i)
{
	bool noisy = is_noisy(&results->costs[i]);

	if (noisy)
		printf("%-15s too noisy\n", results->contenders[i].name);
	return noisy;
}

static void print_table(const struct results *results)
{
	printf("%-15s %7s %8s %8s %7s %7s %7s  %s\n", "", "kernel", "process", "total", "spread",
	       "core", "ratio", "captured/sent");
	for (unsigned int i = 0; i < results->count; i++) {
		const struct contender *contender = &results->contenders[i];
		const struct cost *cost = &results->costs[i];
		char ratio[16] = "-", captured[24] = "?", spread[24];

		if (print_if_noisy(results, i))
			continue;
		if (!isnan(ratio_of(results, i)))
			snprintf(ratio, sizeof(ratio), "%.1fx", ratio_of(results, i));
		if (contender->captured != UNKNOWN_COUNT)
			snprintf(captured, sizeof(captured), "%" PRIu64, contender->captured);
		snprintf(spread, sizeof(spread), "+-%.0f", cost->spread_ns);
		printf("%-15s %7.0f %8.0f %8.0f %7s %6.2f%% %7s  %s/%" PRIu64 "\n", contender->name,
		       cost->kernel_ns, cost->process_ns, total_ns(cost), spread,
		       100 * core_share(results, cost), ratio, captured, cost->sent);
	}
}

static void print_bars(const struct results *results)
{
	double longest = 1;

	for (unsigned int i = 0; i < results->count; i++)
		if (!is_noisy(&results->costs[i]))
			longest = MAX(longest, total_ns(&results->costs[i]));
	for (unsigned int i = 0; i < results->count; i++) {
		const struct cost *cost = &results->costs[i];
		long kernel = (long)(BAR_WIDTH * cost->kernel_ns / longest);
		long total = (long)MAX(BAR_WIDTH * total_ns(cost) / longest, 1);

		if (print_if_noisy(results, i))
			continue;
		printf("%-15s ", results->contenders[i].name);
		for (long at = 0; at < total; at++)
			putchar(at < kernel ? '#' : '=');
		printf(" %.0f\n", total_ns(cost));
	}
	printf("%-15s # in the kernel's packet path, = in the process\n", "");
}

static void print_throughput(const struct results *results)
{
	double bare = results->costs[results->count].bits_per_second;

	printf("\nThroughput left to the application, of %.1f Gbit/s with no capture:\n",
	       bare / 1e9);
	for (unsigned int i = 0; i < results->count; i++)
		if (!print_if_noisy(results, i))
			printf("%-15s %6.1f Gbit/s %5.1f%%\n", results->contenders[i].name,
			       results->costs[i].bits_per_second / 1e9,
			       100 * results->costs[i].bits_per_second / bare);
}

static void print_text(const struct results *results)
{
	print_workload(results->workload);
	print_table(results);
	putchar('\n');
	print_bars(results);
	if (results->workload->preset == PRESET_BULK)
		print_throughput(results);
	printf("\ncore is the share of one core at %" PRIu64
	       " packets a second; spread is how far\n"
	       "the total of a repeated run may differ.\n",
	       rate_of(results->workload));
}

int compare_costs(const struct bench_options *options, const struct workload *workload,
		  struct contender *contenders, unsigned int count)
{
	struct results results = { .workload = workload, .contenders = contenders, .count = count };
	int err = measure(workload, contenders, count, results.costs);

	end_progress();
	if (err)
		return err;
	(options->lines.format == FORMAT_JSON ? print_json : print_text)(&results);
	fflush(stdout);
	for (unsigned int i = 0; i < count; i++) {
		if (lost_packets(&results, i))
			say("%s lost packets, so its cost does not compare", contenders[i].name);
		if (is_noisy(&results.costs[i]))
			say("the noise is too high to tell the cost of %s: try a longer --duration, "
			    "or a quieter machine",
			    contenders[i].name);
	}
	return 0;
}
