// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "flow_run.h"

#include <assert.h>
#include <stdio.h>

#include "run/messages.h"
#include "run/run.h"

#define FIELD(name) offsetof(struct flow_options, name)

/* clang-format off */
const struct option_spec flow_group[] = {
	{ 90, "interval", 0, "SECONDS", "time between reports (1)", set_seconds, FIELD(interval_ns), 0, 0 },
	{ 91, "group", 0, FLOW_GROUP_CHOICES, "what a row stands for", set_choice, FIELD(group), 0, 0 },
	{ 92, "tcp", 0, NULL, "count retransmissions, resets and other signs of trouble", set_true, FIELD(tcp), 0, 0 },
	{ 0 }
};
/* clang-format on */

struct flow_run flow_run;

#define for_each_sink(sink)                                                                        \
	for (struct sink * (sink) = flow_run.sinks; (sink) < flow_run.sinks + flow_run.sink_count; \
	     (sink)++)

void flow_run_add_sink(struct sink sink)
{
	assert(flow_run.sink_count < SINKS_MAX);
	flow_run.sinks[flow_run.sink_count++] = sink;
}

bool asks_for_owners(const struct flow_options *options)
{
	return wants_owners(&options->source.library) || groups_by_owner(options->group);
}

int select_records(struct ipring_flows *flows, struct ipring_flow_query *query)
{
	int count;

	query->size = sizeof(*query);
	count = ipring_flows_select(flows, query);
	return count < 0 ? out_of_memory() : count;
}

static int hand_to_sinks(void *ctx, struct ipring_flows *flows,
			 const struct ipring_interval *interval)
{
	int first_err = 0;

	(void)ctx;
	for_each_sink (sink) {
		int err = sink->take(sink->ctx, flows, interval);

		first_err = first_err ?: err;
	}
	flow_run.sink_failed |= first_err != 0;
	return first_err;
}

static int say_failure(int err)
{
	if (err && !flow_run.sink_failed)
		say("cannot ask for the qdiscs' counters: %s", strerror(-err));
	return err;
}

static int open_run(void *flows, struct ipring *capture, const struct user *user)
{
	struct ipring_error error;
	int err = ipring_flows_start(flows, capture, &error);

	if (err)
		return library_failure(err, error.message);
	flow_run.capture = capture;
	flow_run.due_ns = ipring_flows_due_ns(flows);
	for_each_sink (sink)
		if (sink->open && !err)
			err = sink->open(sink->ctx, capture, user);
	return err;
}

int flow_run_update(void *flows)
{
	int err = ipring_flows_update(flows);

	flow_run.due_ns = ipring_flows_due_ns(flows);
	return say_failure(err);
}

static int end_run(void *flows, bool capture_failed)
{
	(void)capture_failed;
	return say_failure(ipring_flows_finish(flows));
}

static int close_run(void *flows, bool failed)
{
	int first_err = 0;

	for_each_sink (sink) {
		int err = sink->close ? sink->close(sink->ctx, failed) : 0;

		first_err = first_err ?: err;
	}
	ipring_flows_close(flows);
	return first_err;
}

static void on_notice(void *ctx, const char *message)
{
	(void)ctx;
	session_notice(message);
}

static struct memory_plan plan_memory(struct ipring_flows_options *table,
				      struct ipring_options *capture)
{
	struct memory_plan plan = { 0 };

	memory_plan_flows(&plan, table, capture);
	if (flow_run.options->collector)
		memory_need(&plan, MEMORY_EXPORT, MIB, 256 * MIB);
	return plan;
}

/* Settles the budget, and gives the flow table its parts' sum. Owners that nothing asked for give
 * way. */
static int divide_memory(struct ipring_flows_options *table, struct ipring_options *capture)
{
	const size_t given = flow_run.options->run.memory;
	struct memory_plan plan = plan_memory(table, capture);
	struct ipring_error error;
	int err;

	if (flow_run.has_owners && !asks_for_owners(flow_run.options) &&
	    budget_check(&plan, capture, given, &error)) {
		snprintf(flow_run.notice, sizeof(flow_run.notice), "no room for owners: %.200s",
			 error.message);
		flow_run.has_owners = false;
		capture->flags &= ~IPRING_OWNERS;
	}
	plan = plan_memory(table, capture);
	err = budget_settle(&plan, capture, given);
	if (!err && *flow_run.notice)
		say("%s", flow_run.notice);
	table->memory = memory_sum(&plan, MEMORY_FLOWS, MEMORY_TCP);
	return err;
}

int flow_run_init(const struct flow_options *options, struct consumer *consumer)
{
	struct ipring_options capture = options->source.library;
	struct ipring_flows_options table = {
		.size = sizeof(table),
		.on_interval = hand_to_sinks,
		.interval_ns = options->interval_ns ?: NS_PER_SEC,
		.group = options->group,
		.flags = (options->tcp ? IPRING_FLOWS_TCP : 0) |
			 (options->has_screen ? IPRING_FLOWS_TOTALS : 0) |
			 (options->collector ? IPRING_FLOWS_EXPORT : 0) |
			 (options->metrics_path ? IPRING_FLOWS_RANKING : 0),
	};
	struct ipring_error error;
	int err;

	flow_run = (struct flow_run){ .options = options,
				      .interval_ns = table.interval_ns,
				      .has_owners = asks_for_owners(options) ||
						    (options->has_screen && !options->no_process) };
	capture.size = sizeof(capture);
	capture.directions = wanted_directions(options->source.direction);
	capture.on_notice = on_notice;
	capture.flags |=
		IPRING_STAY_IN_NETNS | (flow_run.has_owners ? IPRING_OWNERS : 0) |
		(options->lines.names || options->group == IPRING_GROUP_NAME ? IPRING_NAMES : 0);
	put_init();
	err = divide_memory(&table, &capture);
	if (err)
		return err;
	err = ipring_flows_open(&table, &capture, &flow_run.flows, &error);
	if (err)
		return library_failure(err, error.message);
	*consumer = (struct consumer){ .on_packet = capture.on_packet,
				       .on_sum = capture.on_sum,
				       .ctx = flow_run.flows,
				       .flags = capture.flags,
				       .catches_up = !capture.file,
				       .open = open_run,
				       .drained = flow_run_update,
				       .end = end_run,
				       .close = close_run,
				       .due_ns = capture.file ? NULL : &flow_run.due_ns };
	return 0;
}

int flow_command(struct flow_options *options, int count, char **words,
		 int (*run)(const struct flow_options *options))
{
	struct source_options *source = &options->source;
	int err = 0;

	if (source->list_interfaces)
		return list_interfaces(source->library.netns);
	source->library.families = source->library.families ?: IPRING_FAMILY_ALL;
	if (source->files.count)
		err = source_take_file(source, &count, &words);
	else
		err = source_choose_interface(source, count, words) ?:
			      source_take_interfaces(source, &count, &words);
	if (!err)
		err = source_take_filter(source, count, words);
	if (!err)
		err = run(options);
	source_free(source);
	return err;
}
