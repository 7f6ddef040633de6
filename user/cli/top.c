// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* "ipring top": tallies the packets, and hands each interval to the screen or to the feed. */
#include <stdio.h>
#include <unistd.h>

#include "flows/feed.h"
#include "print/append.h"
#include "run/session.h"
#include "top/screen.h"

/* How long a silent conversation stays on the screen. */
#define IDLE_SHOWN_NS (60 * NS_PER_SEC)

struct top {
	struct tally tally; /* first, as the handler's context */
	const struct options *options;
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

static int end_feed(void *ctx)
{
	struct top *top = ctx;

	feed_interval(&top->output, top->options->lines.format, &top->tally, end_interval(top));
	tally_advance(&top->tally, 0);
	return 0;
}

static int update_feed(void *ctx)
{
	return monotonic_ns() >= ((struct top *)ctx)->due_ns ? end_feed(ctx) : 0;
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

	top->display.dropped = stats_of(top->capture).dropped;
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

static int end_screen(void *ctx)
{
	screen_close(&((struct top *)ctx)->display);
	return 0;
}

int command_top(struct options *options)
{
	struct top top = { .options = options,
			   .interval_ns = options->interval_ns ?: NS_PER_SEC,
			   .display.title = options->library.interfaces };
	struct consumer consumer = {
		.on_packet = tally_packet, .ctx = &top, .open = open_top, .due_ns = &top.due_ns
	};
	int err = tally_init(&top.tally);

	put_init();
	options->library.flags |= IPRING_MARK_DECRYPTED;
	if (options->format_given || !isatty(STDOUT_FILENO)) {
		if (!err)
			err = output_open(&top.output, STDOUT_FILENO, "standard output");
		consumer.output = &top.output;
		consumer.drained = update_feed;
		consumer.end = end_feed;
	} else {
		consumer.begin = begin_screen;
		consumer.drained = update_screen;
		consumer.end = end_screen;
		consumer.on_notice = show_notice;
		consumer.reads_keys = isatty(STDIN_FILENO);
	}
	if (!err)
		err = session_run(options, &consumer);
	view_free(&top.display.view);
	output_close(&top.output);
	tally_free(&top.tally);
	return err;
}
