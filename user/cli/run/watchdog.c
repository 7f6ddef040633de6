// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * The watch runs in a timer's signal handler, because stdio and curses retry a blocked write by
 * themselves. To cut a reader off, it puts a descriptor that takes no writes in place of the
 * blocked one, so the retry fails.
 */
#include "run.h"

#include <fcntl.h>
#include <poll.h>
#include <termios.h>
#include <unistd.h>

/*
 * A reader that buffers takes kilobytes at once, and then nothing while it works through them.
 * "docker stop" kills after ten seconds.
 */
#define DEADLINE_SECONDS 8

static struct {
	struct output *const *outputs;
	volatile unsigned int output_count;
	uint64_t written, unread; /* by all outputs, as of the last tick */
	unsigned int idle_seconds;
	bool owns_screen;
	struct termios modes;
} watchdog;

static bool is_full(int fd)
{
	return !poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, 0);
}

static void cut_off(int fd)
{
	int unwritable = open("/dev/null", O_RDONLY | O_CLOEXEC);

	if (unwritable < 0)
		return;
	if (fd == STDOUT_FILENO && watchdog.owns_screen)
		tcsetattr(fd, TCSANOW, &watchdog.modes);
	dup2(unwritable, fd);
	close(unwritable);
}

static bool has_reader(const struct output *output)
{
	return output->may_block && !output->cut_off;
}

static void cut_off_outputs(bool only_if_full)
{
	for (unsigned int i = 0; i < watchdog.output_count; i++) {
		struct output *output = watchdog.outputs[i];

		if (has_reader(output) && (!only_if_full || is_full(output->fd))) {
			output->cut_off = true;
			cut_off(output->fd);
		}
	}
}

static bool made_progress(void)
{
	uint64_t written = 0, unread = 0;
	bool moved;

	for (unsigned int i = 0; i < watchdog.output_count; i++) {
		if (has_reader(watchdog.outputs[i])) {
			written += watchdog.outputs[i]->written;
			unread += unread_bytes(watchdog.outputs[i]->fd);
		}
	}
	/* Both sums fall to 0 when the readers are cut off, which is no progress. */
	moved = written > watchdog.written || (unread && unread != watchdog.unread);
	watchdog.written = written;
	watchdog.unread = unread;
	return moved;
}

void watchdog_tick(void)
{
	watchdog.idle_seconds = made_progress() ? 0 : watchdog.idle_seconds + 1;
	if (watchdog.idle_seconds < DEADLINE_SECONDS)
		return;
	cut_off_outputs(true);
	if (watchdog.owns_screen && is_full(STDOUT_FILENO))
		cut_off(STDOUT_FILENO);
	if (is_full(STDERR_FILENO))
		cut_off(STDERR_FILENO);
}

void watchdog_give_up(void)
{
	cut_off_outputs(false);
	watchdog.idle_seconds = DEADLINE_SECONDS;
}

void watchdog_init(struct output *const *outputs, unsigned int count, bool owns_screen)
{
	unread_init();
	watchdog.outputs = outputs;
	watchdog.output_count = count;
	watchdog.owns_screen = owns_screen && !tcgetattr(STDOUT_FILENO, &watchdog.modes);
}

void watchdog_forget_outputs(void)
{
	watchdog.output_count = 0;
}
