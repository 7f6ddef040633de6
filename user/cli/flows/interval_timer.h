/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Feeds a capture to the flow table, cuts time into intervals, and hands each to the sinks. */
#include "direction_guess.h"
#include "group.h"
#include "interval.h"
#include "losses.h"
#include "name_table.h"
#include "print/lines_options.h"
#include "run/session.h"
#include "tcp_health.h"
#include "tunnel_ids.h"

#define SINKS_MAX 4

/* The options of "flows" and "top". */
struct meter_options {
	struct source_options source;
	struct run_options run;
	struct lines_options lines;
	uint64_t interval_ns;
	unsigned int grouping;		      /* enum grouping */
	const char *collector, *metrics_path; /* --ipfix and --prometheus, or NULL */
	bool tcp;
	bool no_process;
	bool has_screen; /* on which any grouping may be chosen later */
};

extern const struct option_spec meter_group[];

/* Whether an option needs owners, so that the run must fail without them. */
bool asks_for_owners(const struct meter_options *options);
bool meter_needs_owners(const struct meter_options *options);
bool meter_needs_dedup(const struct meter_options *options);

struct meter {
	struct flow_table table; /* first, as the handler's context */
	struct tcp_health tcp;
	struct dedup_table dedup;
	struct name_table *names;    /* NULL without --names */
	ipring_handler count_packet; /* what the handler for --names stands in for */
	const struct meter_options *options;
	struct ipring *capture;
	ipring_handler on_plain_packet; /* with --tunnels, for packets in none */
	struct tunnel_pairs pairs;
	struct first_fragments fragments;
	struct losses losses;
	struct sink sinks[SINKS_MAX];
	unsigned int sink_count;
	uint64_t interval_ns;
	uint64_t start_ns, due_ns; /* by monotonic_ns(); in a file, by the packets' times */
	uint64_t opened_ns;	   /* intervals lie whole periods from it */
	bool file_begun, told_of_overflow;
	int err; /* a sink's, from within the handler */
};

/* Fills the consumer, whose close is due even if this fails. */
int meter_init(struct meter *meter, const struct meter_options *options, uint32_t capacity,
	       struct consumer *consumer);

void meter_add_sink(struct meter *meter, struct sink sink);

/* The consumer's drained step, for one that does more in it. */
int meter_update(void *meter);

/* Takes the source and the filter from the words, and calls run. */
int meter_command(struct meter_options *options, int count, char **words,
		  int (*run)(const struct meter_options *options));
