// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "run.h"

#include <signal.h>
#include <sys/param.h>

#include "cli.h"
#include "messages.h"

#define TICK_NS NS_PER_SEC
/* timeout(1), a service manager and a terminal's hang-up can each send two signals at once. */
#define SAME_REQUEST_NS (200 * NS_PER_MS)
/* Two signals may have been sent as one request, so the disk gets this long in any case. */
#define HURRY_AFTER_NS (2 * NS_PER_SEC)

static struct stop_hooks hooks;
static struct ipring *volatile running;
static volatile sig_atomic_t stop_count, stats_asked, dump_asked;
static volatile uint64_t first_stop_ns;

/*
 * The one timer raises SIGALRM at the end of --duration. It also ticks each second while a write
 * may be blocked and after a stop signal, but never wakes an idle run.
 */
static timer_t timer;
static volatile uint64_t duration_end_ns = NEVER; /* by CLOCK_BOOTTIME */
static volatile sig_atomic_t ticking, writing, ticked, gave_up;

static void set_timer(bool tick)
{
	uint64_t due = MIN(duration_end_ns, tick ? clock_ns(CLOCK_BOOTTIME) + TICK_NS : NEVER);
	const struct itimerspec once = { .it_value = timespec_of(due == NEVER ? 0 : due) };

	ticking = tick;
	timer_settime(timer, TIMER_ABSTIME, &once, NULL);
}

static void on_timer(void)
{
	/* The end of --duration is no reason to give up on a reader. */
	if (clock_ns(CLOCK_BOOTTIME) >= duration_end_ns) {
		duration_end_ns = NEVER;
		if (running)
			ipring_stop(running);
	}
	if (stop_count)
		hooks.tick();
	ticked = writing;
	set_timer(stop_count || writing);
}

static void on_stop(void)
{
	if (!stop_count++) {
		first_stop_ns = monotonic_ns();
		hooks.tick();
		set_timer(true);
	} else if (!gave_up && monotonic_ns() - first_stop_ns >= SAME_REQUEST_NS) {
		gave_up = true;
		hooks.give_up();
		set_timer(true);
	}
	if (running)
		ipring_stop(running);
}

static void on_signal(int signal)
{
	int interrupted_errno = errno;

	if (signal == SIGALRM) {
		on_timer();
	} else if (signal == SIGUSR1) {
		stats_asked = true;
	} else if (signal == SIGUSR2) {
		dump_asked = true;
		/* Wakes the run if it was just about to sleep. */
		if (running)
			ipring_break(running);
	} else {
		on_stop();
	}
	errno = interrupted_errno;
}

static void catch_signal(int signal, int flags)
{
	struct sigaction action = { .sa_handler = on_signal, .sa_flags = flags };

	sigfillset(&action.sa_mask);
	sigaction(signal, &action, NULL);
}

int signals_catch(struct stop_hooks on_stop_signal)
{
	const int signals[] = { SIGINT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM };

	if (hooks.tick)
		return 0;
	if (timer_create(CLOCK_BOOTTIME, NULL, &timer))
		return errno_failure("cannot set a timer: %m");
	hooks = on_stop_signal;
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		catch_signal(signals[i], SA_RESTART);
	if (signal(SIGHUP, SIG_IGN) != SIG_IGN) /* as under nohup */
		catch_signal(SIGHUP, SA_RESTART);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	return 0;
}

void signals_stop_after(uint64_t duration_ns)
{
	duration_end_ns = clock_ns(CLOCK_BOOTTIME) + duration_ns;
	/* With a tick, or this could undo what a stop signal has just set. */
	set_timer(true);
}

void signals_interrupt_writes(bool on)
{
	catch_signal(SIGALRM, on ? 0 : SA_RESTART);
	writing = on;
	if (on && !ticking)
		set_timer(true);
}

bool signals_take_tick(void)
{
	return __atomic_exchange_n(&ticked, false, __ATOMIC_RELAXED);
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
	return __atomic_exchange_n(&dump_asked, false, __ATOMIC_RELAXED);
}

bool signals_take_stats_request(void)
{
	return __atomic_exchange_n(&stats_asked, false, __ATOMIC_RELAXED);
}

/* Each step is long enough for two signals that were sent as one request to have arrived. */
bool wait_for_worker(struct worker *worker, const char *notice)
{
	const unsigned int step_ms = SAME_REQUEST_NS / NS_PER_MS;
	unsigned int stops;

	if (worker_finish_within(worker, step_ms))
		return true;
	stops = signals_stop_count();
	say("%s", notice);
	while (!worker_finish_within(worker, step_ms))
		if (signals_stop_count() != stops)
			return false;
	return true;
}
