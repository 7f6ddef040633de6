// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* "ipring top": hands each interval to the screen. Without a terminal it is "ipring flows". */
#include "top.h"

#include <stdio.h>
#include <unistd.h>

#include "flows.h"
#include "flows/capacity.h"
#include "run/messages.h"
#include "top/screen.h"

/* Fewer than in records, since the screen copies and sorts them all in each interval. */
#define CONVERSATIONS_SHOWN_MAX (1u << 18)

/* clang-format off */
static const struct option_spec screen_group[] = {
	{ 66, "no-process", 0, NULL, "leave owners off the screen", set_true, offsetof(struct meter_options, no_process), 0, 0 },
	{ 0 }
};
/* clang-format on */

struct top {
	struct meter meter; /* first, as the consumer's context */
	struct display display;
	uint64_t start_cpu_ns;
	uint64_t first_due_ns; /* the interval timer's, until the screen has been drawn once */
};

static int begin_screen(void *ctx)
{
	struct top *top = ctx;
	int err = screen_open(&top->display);

	if (!err)
		view_take(&top->display.view,
			  &(struct interval){ .table = &top->meter.table,
					      .length_ns = top->meter.interval_ns });
	top->start_cpu_ns = process_cpu_ns();
	top->first_due_ns = top->meter.due_ns;
	top->meter.due_ns = 0; /* to draw at once */
	return err;
}

static int show_interval(void *ctx, const struct interval *interval)
{
	struct top *top = ctx;
	uint64_t cpu_ns = process_cpu_ns();

	top->display.stats = stats_of(interval->capture);
	top->display.cpu_share = (double)(cpu_ns - top->start_cpu_ns) / (double)interval->length_ns;
	top->start_cpu_ns = cpu_ns;
	flow_table_forget_idle(&top->meter.table, interval->end_ns);
	view_extend_history(&top->display.view, interval->table, interval->length_ns);
	if (!top->display.paused) {
		view_take(&top->display.view, interval);
		screen_draw(&top->display);
	}
	return 0;
}

static int update_screen(void *ctx)
{
	struct top *top = ctx;

	if (!top->meter.due_ns) {
		top->meter.due_ns = top->first_due_ns;
		screen_draw(&top->display);
	}
	if (isatty(STDIN_FILENO) && !screen_take_keys(&top->display))
		ipring_stop(top->meter.capture);
	return meter_update(&top->meter);
}

static void show_notice(void *ctx, const char *message)
{
	struct display *display = &((struct top *)ctx)->display;

	snprintf(display->notice, sizeof(display->notice), "%s", message);
}

static void do_without_owners(void *ctx, const char *why)
{
	((struct top *)ctx)->display.view.has_owners = false;
	show_notice(ctx, why);
}

static void keep_shown_owners(void *ctx, struct owner_table *owners)
{
	view_keep_owners(&((struct top *)ctx)->display.view, owners);
}

static int end_screen(void *ctx, bool capture_failed)
{
	(void)capture_failed;
	screen_close(&((struct top *)ctx)->display);
	return 0;
}

static int free_view(void *ctx, bool failed)
{
	(void)failed;
	view_free(&((struct top *)ctx)->display.view);
	return 0;
}

static int show_screen(const struct meter_options *options)
{
	struct top top = { .display = {
				   .source = &options->source.library,
				   .prefers_tcp = options->tcp,
				   .view = { .grouping = options->grouping,
					     .has_tcp = options->tcp,
					     .order = options->tcp ? BY_RETRANSMITS : BY_RATE } } };
	struct consumers consumers = { 0 };
	struct consumer *consumer = consumers_add(&consumers);
	uint32_t rows = CONVERSATIONS_SHOWN_MAX;
	int err = settle_capacity(options, VIEW_ROW_COST, &rows);

	if (err)
		return err;
	err = meter_init(&top.meter, options, rows, consumer);
	top.display.view.owners = &top.meter.table.owners;
	top.display.view.server_names = top.meter.names;
	top.display.view.has_owners = flow_table_has_owners(&top.meter.table);
	meter_add_sink(&top.meter, (struct sink){ .ctx = &top,
						  .take = show_interval,
						  .keep_owners = keep_shown_owners,
						  .close = free_view });
	consumer->begin = begin_screen;
	consumer->drained = update_screen;
	consumer->end = end_screen;
	consumer->on_notice = show_notice;
	consumer->on_no_owners = asks_for_owners(options) ? NULL : do_without_owners;
	consumer->reads_keys = isatty(STDIN_FILENO);
	if (!err)
		err = session_run(&options->source, &options->run, &consumers);
	return consumers_close(&consumers, err);
}

static int run_top(void *values, int count, char **words)
{
	struct meter_options *options = values;

	if (options->no_process && asks_for_owners(options))
		return usage_error(
			"--no-process does not go with an option or a group that needs owners");
	options->has_screen = !options->lines.format_given && isatty(STDOUT_FILENO);
	return meter_command(options, count, words,
			     options->has_screen ? show_screen : print_flows);
}

static const struct command_group groups[] = {
	{ source_group, offsetof(struct meter_options, source),
	  "family ipv4 ipv6 direction filter-file count tunnels udp-type numeric" },
	{ live_group, offsetof(struct meter_options, source), NULL },
	{ owner_group, offsetof(struct meter_options, source), NULL },
	{ run_group, offsetof(struct meter_options, run), NULL },
	{ lines_group, offsetof(struct meter_options, lines), "format names" },
	{ meter_group, 0, NULL },
	{ screen_group, 0, NULL },
	{ 0 },
};

const struct command top_command = {
	.name = "top",
	.operands = "IFACE[,IFACE...]|any [OPTION...] [FILTER...]",
	.summary = "who talks to whom, live",
	.examples = "  sudo ipring top eth0\n"
		    "  sudo ipring top any --group container\n"
		    "  sudo ipring top eth0 --tcp port 443\n",
	.groups = groups,
	.options_size = sizeof(struct meter_options),
	.run = run_top,
};
