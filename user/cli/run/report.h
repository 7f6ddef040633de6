/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* What a capture tells on standard error: its start, drops, rates and its end. */
#include "args/options.h"

struct report {
	const struct options *options;
	struct ipring *capture;
	struct ipring_stats at_last_stats;
	uint64_t last_stats_ns, last_stats_cpu_ns, next_stats_ns;
	uint64_t reported_drops, next_drops_ns;
	uint64_t next_progress_ns; /* 0 if no progress is shown */
	bool progress_shown;
};

void report_start(struct report *report, const struct options *options, struct ipring *capture);

/* Prints what is due, and returns when the next thing will be, by monotonic_ns(). */
uint64_t report_due(struct report *report, bool stats_asked);

/* Call before printing anything else while a file is read. */
void report_clear_progress(struct report *report);

/* unwritten is how many captured packets never reached the output. */
void report_end(struct report *report, uint64_t unwritten, bool output_complete);
