// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "signals.h"

#include <signal.h>

#include "cli.h"
#include "messages.h"
#include "watchdog.h"

/* Two signals may have been sent as one request, so the disk gets this long in any case. */
#define HURRY_AFTER_NS (2 * NS_PER_SEC)

static volatile uint64_t first_stop_ns;
static struct ipring *volatile running;
static volatile sig_atomic_t stop_count, stats_asked, dump_asked;

static void on_signal(int signal)
{
	if (signal == SIGUSR1) {
		stats_asked = true;
		return;
	}
	if (signal == SIGUSR2) {
		dump_asked = true;
		/* Wakes a reader that was just about to sleep. */
		if (running)
			ipring_break(running);
		return;
	}
	/* The end of --duration is no reason to hurry a slow reader. */
	if (signal != SIGRTMIN) {
		if (!stop_count++)
			first_stop_ns = monotonic_ns();
		watchdog_signalled();
	}
	if (running)
		ipring_stop(running);
}

void signals_catch(void)
{
	const int signals[] = { SIGINT, SIGTERM, SIGUSR1, SIGUSR2, SIGRTMIN };
	struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_RESTART };

	sigfillset(&action.sa_mask);
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		sigaction(signals[i], &action, NULL);
	if (signal(SIGHUP, SIG_IGN) != SIG_IGN) /* as under nohup */
		sigaction(SIGHUP, &action, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
}

int signals_stop_after(uint64_t duration_ns)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGRTMIN };
	struct itimerspec once = { .it_value = timespec_of(duration_ns) };
	timer_t timer;

	if (timer_create(CLOCK_BOOTTIME, &event, &timer) || timer_settime(timer, 0, &once, NULL))
		return errno_failure("cannot set a timer: %m");
	return 0;
}

void signals_set_capture(struct ipring *capture)
{
	running = capture;
	if (capture && stop_count)
		ipring_stop(capture);
}

bool signals_stop_asked(void)
{
	return stop_count;
}

unsigned int signals_stop_count(void)
{
	return stop_count;
}

bool signals_hurry_asked(void)
{
	return stop_count > 1 && monotonic_ns() - first_stop_ns > HURRY_AFTER_NS;
}

bool signals_dump_asked(void)
{
	return dump_asked;
}

bool signals_take_dump_request(void)
{
	if (!dump_asked)
		return false;
	dump_asked = false;
	return true;
}

bool signals_take_stats_request(void)
{
	if (!stats_asked)
		return false;
	stats_asked = false;
	return true;
}
