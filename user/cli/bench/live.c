// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* ipring bench IFACE: the contenders side by side on real traffic. Nothing is sent. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

#include "compare.h"
#include "json.h"
#include "progress.h"
#include "run/messages.h"

#define CAVEAT                                                                                     \
	"the kernel's share, which is most of a capture's cost, is not in these figures, so they " \
	"give no ratio: 'ipring bench' measures both shares"

/* Returns how long it was: SIGINT ends it early. */
static uint64_t watch_for(uint64_t duration_ns)
{
	uint64_t start = monotonic_ns(), elapsed;
	sigset_t interrupt;

	sigemptyset(&interrupt);
	sigaddset(&interrupt, SIGINT);
	sigprocmask(SIG_BLOCK, &interrupt, NULL);
	while ((elapsed = monotonic_ns() - start) < duration_ns) {
		uint64_t left = duration_ns - elapsed;
		struct timespec step = { .tv_nsec = left < NS_PER_SEC / 4 ? left : NS_PER_SEC / 4 };

		show_progress("watching", (double)elapsed / (double)duration_ns);
		if (sigtimedwait(&interrupt, NULL, &step) == SIGINT)
			break;
	}
	end_progress();
	return monotonic_ns() - start;
}

static void print_row(const struct contender *contender, double cpu_ns, double elapsed_ns,
		      bool json)
{
	bool has_packets = contender->captured && contender->captured != UNKNOWN_COUNT;

	if (json) {
		print_json_start(contender);
		printf(",\"process_cpu_ns\":%.0f,\"process_core_share\":%.5f", cpu_ns,
		       cpu_ns / elapsed_ns);
		if (has_packets)
			printf(",\"process_ns\":%.1f", cpu_ns / (double)contender->captured);
		print_json_count("captured", contender->captured);
		print_json_count("dropped", contender->dropped);
		puts("}");
		return;
	}
	printf("%-15s %9.1f ms %6.2f%%", contender->name, cpu_ns / NS_PER_MS,
	       100 * cpu_ns / elapsed_ns);
	for (int column = 0; column < 2; column++) {
		uint64_t count = column ? contender->dropped : contender->captured;

		if (count == UNKNOWN_COUNT)
			printf(" %12s", "?");
		else
			printf(" %12" PRIu64, count);
	}
	putchar('\n');
}

int compare_live(const struct bench_options *options, struct contender *contenders,
		 unsigned int count)
{
	uint64_t cpu_ns[CONTENDERS_MAX] = { 0 }, elapsed_ns;
	bool json = options->lines.format == FORMAT_JSON;
	int err = 0;

	for (unsigned int i = 0; i < count && !err; i++)
		err = contender_start(&contenders[i], NULL);
	if (err)
		return err;
	say("listening on %s, IPv4 only", options->source.library.interfaces);
	for (unsigned int i = 0; i < count; i++)
		cpu_ns[i] = contender_cpu_ns(&contenders[i]);
	elapsed_ns = watch_for(options->run.duration_ns);
	for (unsigned int i = 0; i < count; i++)
		cpu_ns[i] = contender_cpu_ns(&contenders[i]) - cpu_ns[i];
	/* All at once, so that they have seen the same packets. */
	for (unsigned int i = 0; i < count && !err; i++)
		err = contender_interrupt(&contenders[i]);
	for (unsigned int i = 0; i < count && !err; i++)
		err = contender_collect(&contenders[i]);
	if (err)
		return err;

	if (!json)
		printf("%-15s %12s %7s %12s %12s\n", "", "process CPU", "core", "packets",
		       "dropped");
	for (unsigned int i = 0; i < count; i++)
		print_row(&contenders[i], (double)cpu_ns[i], (double)elapsed_ns, json);
	if (json)
		say(CAVEAT);
	else
		puts("\nNote: " CAVEAT ".");
	return 0;
}
