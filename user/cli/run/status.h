/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* What a capture tells on standard error: its start, drops, rates and its end. */
#include "output.h"

struct status {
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

void status_start(struct status *status, struct ipring *capture,
		  const struct ipring_options *source, uint64_t stats_ns, bool prints_lines);

/* Prints what is due, and returns when the next thing will be, by monotonic_ns(). */
uint64_t status_due(struct status *status, bool stats_asked);

/* Call before printing anything else while a file is read. */
void status_clear_progress(struct status *status);

/* The last lines: what each output lost, and the counts. */
void status_end(struct status *status, struct output *const *outputs, unsigned int output_count,
		bool output_complete);
