// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * The watch runs in a timer's signal handler, because stdio and curses retry a blocked write by
 * themselves. To cut a reader off, it puts a descriptor that takes no writes in place of the
 * blocked one, so the retry fails.
 */
#include "watchdog.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/param.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>

#include "messages.h"
#include "unread.h"

#define TICK_SIGNAL (SIGRTMIN + 1)
#define TICK_NS	    (250 * NS_PER_MS)
/* timeout(1), a service manager and a terminal's hang-up can each send two signals at once. */
#define SAME_REQUEST_NS (200 * NS_PER_MS)

/* How long nothing may move before a reader is cut off. */
#define PATIENCE_NS (2 * NS_PER_SEC)
/* A reader that buffers takes kilobytes at once, and then nothing while it works through them. */
#define ACTIVE_READER_PATIENCE_NS (8 * NS_PER_SEC)
/* After a second signal, for the last lines on standard error. */
#define HURRIED_PATIENCE_NS (400 * NS_PER_MS)

struct watched {
	struct output *output;
	uint64_t written; /* these two as of the last tick */
	unsigned int unread;
	uint64_t last_progress_ns;
};

static struct {
	struct watched outputs[CONSUMERS_MAX];
	volatile unsigned int output_count;
	timer_t timer;
	uint64_t first_signal_ns;
	uint64_t last_progress_ns; /* of any output, or the time of the signal */
	bool hurried, owns_screen;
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

static void cut_off_output(struct output *output)
{
	output->cut_off = true;
	cut_off(output->fd);
}

/* Cuts the output off if its reader has kept still for too long. Returns how long that is. */
static uint64_t watch_output(struct watched *watched, uint64_t now)
{
	struct output *output = watched->output;
	unsigned int unread = unread_bytes(output->fd);
	bool full = is_full(output->fd), has_read = output->written > unread;
	uint64_t patience_ns = full && has_read ? ACTIVE_READER_PATIENCE_NS : PATIENCE_NS;

	if (output->written != watched->written || unread != watched->unread)
		watchdog.last_progress_ns = watched->last_progress_ns = now;
	watched->written = output->written;
	watched->unread = unread;
	if (full && now - MAX(watched->last_progress_ns, watchdog.first_signal_ns) >= patience_ns)
		cut_off_output(output);
	return patience_ns;
}

static void on_tick(int signal)
{
	uint64_t patience_ns = watchdog.hurried ? HURRIED_PATIENCE_NS : PATIENCE_NS;
	uint64_t now = monotonic_ns();
	int interrupted_errno = errno;

	(void)signal;
	for (unsigned int i = 0; i < watchdog.output_count; i++) {
		if (has_reader(watchdog.outputs[i].output)) {
			uint64_t granted_ns = watch_output(&watchdog.outputs[i], now);

			patience_ns = MAX(patience_ns, granted_ns);
		}
	}
	/* These may share a reader with an output, so they wait as long as any output does. */
	if (now - watchdog.last_progress_ns >= patience_ns) {
		if (watchdog.owns_screen && is_full(STDOUT_FILENO))
			cut_off(STDOUT_FILENO);
		if (is_full(STDERR_FILENO))
			cut_off(STDERR_FILENO);
	}
	errno = interrupted_errno;
}

void watchdog_signalled(void)
{
	const struct itimerspec ticks = { { 0, TICK_NS }, { 0, TICK_NS } };
	uint64_t now = monotonic_ns();
	int interrupted_errno = errno;

	if (!watchdog.first_signal_ns) {
		watchdog.first_signal_ns = watchdog.last_progress_ns = now;
		timer_settime(watchdog.timer, 0, &ticks, NULL);
	} else if (!watchdog.hurried && now - watchdog.first_signal_ns >= SAME_REQUEST_NS) {
		watchdog.hurried = true;
		watchdog.last_progress_ns = now;
		for (unsigned int i = 0; i < watchdog.output_count; i++)
			if (has_reader(watchdog.outputs[i].output))
				cut_off_output(watchdog.outputs[i].output);
	}
	errno = interrupted_errno;
}

int watchdog_init(struct output *const *outputs, unsigned int count, bool owns_screen)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = TICK_SIGNAL };
	struct sigaction action = { .sa_handler = on_tick, .sa_flags = SA_RESTART };

	unread_init();
	for (unsigned int i = 0; i < count; i++)
		watchdog.outputs[i].output = outputs[i];
	watchdog.output_count = count;
	watchdog.owns_screen = owns_screen && !tcgetattr(STDOUT_FILENO, &watchdog.modes);
	sigfillset(&action.sa_mask);
	sigaction(TICK_SIGNAL, &action, NULL);
	if (timer_create(CLOCK_MONOTONIC, &event, &watchdog.timer))
		return errno_failure("cannot set a timer: %m");
	return 0;
}

void watchdog_forget_outputs(void)
{
	watchdog.output_count = 0;
}
