// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* "ipring top": tallies the packets, and hands each interval to the screen or to the feed. */
#include "top.h"

#include <stdio.h>
#include <unistd.h>

#include "flows/feed.h"
#include "list.h"
#include "print/append.h"
#include "run/session.h"
#include "top/screen.h"

/* How long a silent conversation stays on the screen. */
#define IDLE_SHOWN_NS (60 * NS_PER_SEC)

struct top_options {
	struct source_options source;
	struct run_options run;
	struct lines_options lines;
	uint64_t interval_ns;
};

#define FIELD(name) offsetof(struct top_options, name)

/* clang-format off */
static const struct option_spec top_group[] = {
	{ 90, "interval", 0, "SECONDS", "time between reports (1)", set_seconds, FIELD(interval_ns), 0, 0 },
	{ 0 }
};
/* clang-format on */

struct top {
	struct tally tally; /* first, as the handler's context */
	const struct top_options *options;
	struct ipring *capture;
	uint64_t interval_ns, start_ns, due_ns, start_cpu_ns;
	struct output output;
	struct display display;
};

static int open_top(void *ctx, struct ipring *capture, const struct user *user)
{
	struct top *top = ctx;

	(void)user;
	top->capture = capture;
	for (const struct ipring_interface *iface = NULL;
	     (iface = ipring_next_interface(capture, iface));)
		tally_meet(&top->tally, iface);
	top->start_ns = monotonic_ns();
	top->start_cpu_ns = process_cpu_ns();
	top->due_ns = top->start_ns + top->interval_ns;
	return 0;
}

/* Returns the interval's true length. */
static uint64_t end_interval(struct top *top)
{
	uint64_t now = monotonic_ns(), length = now - top->start_ns;

	top->start_ns = now;
	if (now >= top->due_ns)
		top->due_ns = next_due_ns(top->due_ns, top->interval_ns, now);
	return length;
}

static void print_interval(struct top *top)
{

	feed_interval(&top->output, top->options->lines.format, &top->tally, end_interval(top));
	tally_advance(&top->tally, 0);
}

static int update_feed(void *ctx)
{
	struct top *top = ctx;

	if (monotonic_ns() >= top->due_ns)
		print_interval(top);
	return 0;
}

static int end_feed(void *ctx, bool capture_failed)
{
	(void)capture_failed;
	print_interval(ctx);
	return 0;
}

static int begin_screen(void *ctx)
{
	struct top *top = ctx;
	int err = screen_open(&top->display);

	if (!err)
		view_take(&top->display.view, &top->tally, top->interval_ns);
	top->due_ns = 0; /* to draw at once */
	return err;
}

static void show_interval(struct top *top)
{
	uint64_t length = end_interval(top), cpu_ns = process_cpu_ns();

	top->display.stats = stats_of(top->capture);
	top->display.cpu_share = (double)(cpu_ns - top->start_cpu_ns) / (double)length;
	top->start_cpu_ns = cpu_ns;
	view_extend_history(&top->display.view, &top->tally, length);
	if (!top->display.paused) {
		view_take(&top->display.view, &top->tally, length);
		screen_draw(&top->display);
	}
	tally_advance(&top->tally, IDLE_SHOWN_NS / top->interval_ns + 1);
}

static int update_screen(void *ctx)
{
	struct top *top = ctx;

	if (!top->due_ns) {
		top->due_ns = top->start_ns + top->interval_ns;
		screen_draw(&top->display);
	} else if (monotonic_ns() >= top->due_ns) {
		show_interval(top);
	}
	if (isatty(STDIN_FILENO) && !screen_take_keys(&top->display))
		ipring_stop(top->capture);
	return 0;
}

static void show_notice(void *ctx, const char *message)
{
	struct display *display = &((struct top *)ctx)->display;

	snprintf(display->notice, sizeof(display->notice), "%s", message);
}

static int end_screen(void *ctx, bool capture_failed)
{
	(void)capture_failed;
	screen_close(&((struct top *)ctx)->display);
	return 0;
}

static int add_feed(struct top *top, struct consumer *consumer)
{
	consumer->output = &top->output;
	consumer->prints_lines = true;
	consumer->drained = update_feed;
	consumer->end = end_feed;
	return output_open(&top->output, STDOUT_FILENO, "standard output");
}

static void add_screen(struct consumer *consumer)
{
	consumer->begin = begin_screen;
	consumer->drained = update_screen;
	consumer->end = end_screen;
	consumer->on_notice = show_notice;
	consumer->reads_keys = isatty(STDIN_FILENO);
}

static int close_top(void *ctx, bool failed)
{
	struct top *top = ctx;

	(void)failed;
	view_free(&top->display.view);
	output_close(&top->output);
	tally_free(&top->tally);
	return 0;
}

static int watch(const struct top_options *options)
{
	struct top top = { .options = options,
			   .interval_ns = options->interval_ns ?: NS_PER_SEC,
			   .display.title = options->source.library.interfaces };
	struct consumers consumers = { 0 };
	struct consumer *consumer = consumers_add(&consumers);
	int err = tally_init(&top.tally);

	put_init();
	*consumer = (struct consumer){ .on_packet = tally_packet,
				       .ctx = &top,
				       .flags = IPRING_MARK_DECRYPTED,
				       .open = open_top,
				       .close = close_top,
				       .due_ns = &top.due_ns };
	if (!options->lines.format_given && isatty(STDOUT_FILENO))
		add_screen(consumer);
	else if (!err)
		err = add_feed(&top, consumer);
	if (!err)
		err = session_run(&options->source, &options->run, &consumers);
	return consumers_close(&consumers, err);
}

static int run_top(void *values, int count, char **words)
{
	struct top_options *options = values;
	int err;

	if (options->source.list_interfaces)
		return list_interfaces(options->source.library.netns);
	options->source.library.families = options->source.library.families ?: IPRING_FAMILY_ALL;
	err = source_take_interfaces(&options->source, &count, &words);
	if (!err)
		err = source_take_filter(&options->source, count, words);
	if (!err)
		err = watch(options);
	source_free(&options->source);
	return err;
}

static const struct command_group groups[] = {
	{ source_group, offsetof(struct top_options, source),
	  "family ipv4 ipv6 direction filter-file count numeric" },
	{ live_group, offsetof(struct top_options, source), NULL },
	{ run_group, offsetof(struct top_options, run), "duration user" },
	{ lines_group, offsetof(struct top_options, lines), "format" },
	{ top_group, 0, NULL },
	{ 0 },
};

const struct command top_command = {
	.name = "top",
	.operands = "IFACE[,IFACE...]|any [OPTION...] [FILTER...]",
	.summary = "who talks to whom, live",
	.examples = "  sudo ipring top eth0\n"
		    "  sudo ipring top any --format json --interval 10 not port 22\n",
	.groups = groups,
	.options_size = sizeof(struct top_options),
	.run = run_top,
};
