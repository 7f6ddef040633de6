/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* What a capture tells on standard error: its start, drops, rates and its end. */
#include "output.h"

struct report {
	const struct ipring_options *source;
	uint64_t stats_ns; /* the period of --stats, or 0 */
	struct ipring *capture;
	struct ipring_stats at_last_stats;
	uint64_t last_stats_ns, last_stats_cpu_ns, next_stats_ns;
	uint64_t reported_drops, next_drops_ns;
	uint64_t next_progress_ns; /* 0 if no progress is shown */
	bool progress_shown;
	bool told_of_ipv6;
};

void report_start(struct report *report, struct ipring *capture,
		  const struct ipring_options *source, uint64_t stats_ns, bool prints_lines);

/* Prints what is due, and returns when the next thing will be, by monotonic_ns(). */
uint64_t report_due(struct report *report, bool stats_asked);

/* Call before printing anything else while a file is read. */
void report_clear_progress(struct report *report);

/* The last lines: what each output lost, and the counts. */
void report_end(struct report *report, struct output *const *outputs, unsigned int output_count,
		bool output_complete);
