// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* "ipring top": hands each interval to the screen. Without a terminal it is "ipring flows". */
#include "commands.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "run/messages.h"
#include "top/top.h"

/* clang-format off */
static const struct option_spec screen_group[] = {
	{ 68, "no-process", 0, NULL, "leave owners off the screen", set_true, offsetof(struct flow_options, no_process), 0, 0 },
	{ 0 }
};
/* clang-format on */

static struct display display;
static uint64_t start_cpu_ns;
static bool drawn;

static int begin_screen(void *flows)
{
	int err = view_take(&display.view, flow_run.interval_ns) ?: screen_open(&display);

	(void)flows;
	start_cpu_ns = process_cpu_ns();
	flow_run.due_ns = 0; /* to draw at once */
	return err;
}

static int show_interval(void *ctx, struct ipring_flows *flows,
			 const struct ipring_interval *interval)
{
	uint64_t cpu_ns = process_cpu_ns();
	int err;

	(void)ctx, (void)flows;
	display.stats = stats_of(flow_run.capture);
	display.cpu_share = (double)(cpu_ns - start_cpu_ns) / (double)interval->length_ns;
	start_cpu_ns = cpu_ns;
	view_extend_history(&display.view, interval->length_ns);
	if (display.paused)
		return 0;
	err = view_take(&display.view, interval->length_ns);
	if (!err)
		screen_draw(&display);
	return err;
}

static int update_screen(void *flows)
{
	if (!drawn)
		screen_draw(&display);
	drawn = true;
	if (isatty(STDIN_FILENO) && !screen_take_keys(&display))
		ipring_stop(flow_run.capture);
	return flow_run_update(flows);
}

static void show_notice(void *flows, const char *message)
{
	(void)flows;
	snprintf(display.notice, sizeof(display.notice), "%s", message);
}

static void do_without_owners(void *flows, const char *why)
{
	display.view.has_owners = false;
	show_notice(flows, why);
}

static int end_screen(void *flows, bool capture_failed)
{
	(void)flows, (void)capture_failed;
	screen_close(&display);
	return 0;
}

static int show_screen(const struct flow_options *options)
{
	struct consumers consumers = { 0 };
	struct consumer *consumer = consumers_add(&consumers);
	int err = flow_run_init(options, consumer);

	display = (struct display){
		.source = &options->source.library,
		.prefers_tcp = options->tcp,
		.view = { .group = options->group,
			  .order = options->tcp ? IPRING_ORDER_RETRANSMITS : IPRING_ORDER_BYTES,
			  .has_tcp = options->tcp,
			  .has_drops = asks_for_drops(options),
			  .has_owners = flow_run.has_owners,
			  .has_names = options->lines.names || options->group == IPRING_GROUP_NAME,
			  .interfaces = calloc(INTERFACES_MAX, sizeof(struct interface_view)) }
	};
	if (!err && !display.view.interfaces)
		err = out_of_memory();
	show_notice(NULL, flow_run.notice);
	flow_run_add_sink((struct sink){ .take = show_interval });
	consumer->begin = begin_screen;
	consumer->drained = update_screen;
	consumer->end = end_screen;
	consumer->on_notice = show_notice;
	consumer->on_no_owners = asks_for_owners(options) ? NULL : do_without_owners;
	consumer->reads_keys = isatty(STDIN_FILENO);
	if (!err)
		err = session_run(&options->source, &options->run, &consumers);
	free(display.view.interfaces);
	return consumers_close(&consumers, err);
}

static int run_top(void *values, int count, char **words)
{
	struct flow_options *options = values;

	if (options->no_process && asks_for_owners(options))
		return usage_error(
			"--no-process does not go with an option or a group that needs owners");
	options->has_screen = !options->lines.format_given && isatty(STDOUT_FILENO);
	return flow_command(options, count, words, options->has_screen ? show_screen : print_flows);
}

static const struct command_group groups[] = {
	{ source_group, offsetof(struct flow_options, source),
	  "family ipv4 ipv6 direction filter-file count tunnels udp-type numeric" },
	{ live_group, offsetof(struct flow_options, source), NULL },
	{ owner_group, offsetof(struct flow_options, source), NULL },
	{ run_group, offsetof(struct flow_options, run), NULL },
	{ format_group, offsetof(struct flow_options, lines), NULL },
	{ lines_group, offsetof(struct flow_options, lines), "names" },
	{ flow_group, 0, NULL },
	{ screen_group, 0, NULL },
	{ 0 },
};

const struct command top_command = {
	.name = "top",
	.operands = "IFACE[,IFACE...]|any [OPTION...] [FILTER...]",
	.summary = "who talks to whom, live",
	.examples = "  sudo ipring top eth0\n"
		    "  sudo ipring top any --group program\n"
		    "  sudo ipring top eth0 --tcp port 443\n",
	.groups = groups,
	.options_size = sizeof(struct flow_options),
	.run = run_top,
};
