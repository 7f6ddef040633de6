// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* ipring bench: the CPU that each contender adds to a packet, as a table, bars or JSON. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <sys/param.h>

#include "bench.h"
#include "run/messages.h"

/* A flood has no rate of its own, so its share of a core is given for this one. */
#define REFERENCE_RATE 100000
#define BAR_WIDTH      50

static uint64_t rate_of(const struct workload *workload)
{
	return workload->rate ?: REFERENCE_RATE;
}

static double core_share(const struct results *results, const struct cost *cost)
{
	return total_ns(cost) * (double)rate_of(results->workload) / NS_PER_SEC;
}

static void print_json(const struct results *results)
{
	for (unsigned int i = 0; i < results->count; i++) {
		const struct cost *cost = &results->costs[i];
		unsigned int baseline = baseline_of(results, i);

		print_json_start(&results->contenders[i]);
		printf(",\"ns_per_packet\":%.1f,\"kernel_ns\":%.1f,\"process_ns\":%.1f"
		       ",\"spread_ns\":%.1f,\"noisy\":%s,\"core_share\":%.5f",
		       total_ns(cost), cost->kernel_ns, cost->process_ns, cost->spread_ns,
		       is_noisy(cost) ? "true" : "false", core_share(results, cost));
		print_json_count("core_share_at_pps", rate_of(results->workload));
		print_json_count("sent", cost->sent);
		print_json_count("captured", results->contenders[i].captured);
		print_json_count("dropped", results->contenders[i].dropped);
		printf(",\"sent_pps\":%.0f", cost->packets_per_second);
		if (!isnan(ratio_of(results, i, 0)))
			printf(",\"ratio\":%.2f", ratio_of(results, i, 0));
		if (results->contenders[i].work != WORK_UNKNOWN) {
			printf(",\"baseline\":\"%s\"", results->contenders[baseline].name);
			if (!isnan(ratio_of(results, i, baseline)))
				printf(",\"baseline_ratio\":%.2f", ratio_of(results, i, baseline));
		}
		if (results->workload->observed)
			print_observed_json(results->workload->observed);
		if (results->workload->preset->is_stream)
			printf(",\"gbit_per_s\":%.2f,\"bare_gbit_per_s\":%.2f",
			       cost->bits_per_second / 1e9,
			       results->costs[results->count].bits_per_second / 1e9);
		puts("}");
	}
}

static void print_workload(const struct workload *workload)
{
	fputs("Sending ", stdout);
	print_traffic(workload);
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
		double like_ratio = ratio_of(results, i, baseline_of(results, i));
		char ratio[16] = "-", captured[24] = "?", spread[24];

		if (print_if_noisy(results, i))
			continue;
		if (!isnan(like_ratio))
			snprintf(ratio, sizeof(ratio), "%.1fx", like_ratio);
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

static void print_baselines(const struct results *results)
{
	for (unsigned int baseline = 0; baseline < results->count; baseline++) {
		bool any = false;

		for (unsigned int i = 0; i < results->count; i++) {
			if (i == baseline || baseline_of(results, i) != baseline)
				continue;
			if (!any)
				printf("ratio is to %s for", results->contenders[baseline].name);
			printf("%s %s", any ? "," : "", results->contenders[i].name);
			any = true;
		}
		if (any)
			puts(".");
	}
}

static void print_text(const struct results *results)
{
	print_workload(results->workload);
	print_table(results);
	putchar('\n');
	print_bars(results);
	if (results->workload->preset->is_stream)
		print_throughput(results);
	printf("\ncore is the share of one core at %" PRIu64
	       " packets a second; spread is how far\n"
	       "the total of a repeated run may differ.\n",
	       rate_of(results->workload));
	print_baselines(results);
	puts("Packets are stamped with the precise clock, except in ipring-lowprec.");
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
	if (fell_behind(&results))
		say("only %.0f of the %" PRIu64
		    " packets a second could be sent to each contender, "
		    "so the costs are those at the lower rate",
		    results.costs[0].packets_per_second, workload->rate);
	if (options->lines.format != FORMAT_JSON) {
		putchar('\n');
		print_verdict(&results);
	}
	return 0;
}
