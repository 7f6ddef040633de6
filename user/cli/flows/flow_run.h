/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Runs the library's flow table for "flows" and "top", and hands each interval to the sinks. */
#include "flow_text.h"
#include "print/print.h"
#include "run/run.h"

#define SINKS_MAX 4

/* The options of "flows" and "top". */
struct flow_options {
	struct source_options source;
	struct run_options run;
	struct lines_options lines;
	uint64_t interval_ns;
	unsigned int group;		      /* enum ipring_group */
	const char *collector, *metrics_path; /* --ipfix and --prometheus, or NULL */
	bool tcp;
	bool no_process;
	bool has_screen; /* on which any group may be chosen later */
};

extern const struct option_spec flow_group[];

/* Everything but take is optional. The steps are those of struct consumer. */
struct sink {
	void *ctx;
	int (*open)(void *ctx, struct ipring *capture, const struct user *user);
	/* An error ends the run. */
	int (*take)(void *ctx, struct ipring_flows *flows, const struct ipring_interval *interval);
	int (*close)(void *ctx, bool failed);
};

/* A process has one. The consumer's context is the flow table, so its steps find the run here. */
extern struct flow_run {
	const struct flow_options *options;
	struct ipring_flows *flows;
	struct ipring *capture;
	struct sink sinks[SINKS_MAX];
	unsigned int sink_count;
	uint64_t interval_ns;
	uint64_t due_ns; /* by monotonic_ns() */
	bool has_owners;
	bool sink_failed; /* and has said why */
	char notice[256]; /* why the screen has to do without owners, or "" */
} flow_run;

/* Divides the memory, and fills the consumer, whose close is due even if this fails. */
int flow_run_init(const struct flow_options *options, struct consumer *consumer);
void flow_run_add_sink(struct sink sink);

/* The consumer's drained step, for one that does more in it. */
int flow_run_update(void *flows);

/* As ipring_flows_select(), but it sets the size and says why it fails. */
int select_records(struct ipring_flows *flows, struct ipring_flow_query *query);

/* Takes the source and the filter from the words, and calls run. */
int flow_command(struct flow_options *options, int count, char **words,
		 int (*run)(const struct flow_options *options));

static inline bool asks_for_drops(const struct flow_options *options)
{
	return options->source.library.flags & IPRING_DROPS;
}

/* Whether an option needs owners, so that the run must fail without them. */
bool asks_for_owners(const struct flow_options *options);
