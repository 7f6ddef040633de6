// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "session.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "report.h"
#include "watchdog.h"

#define DRAIN_BUDGET 16384

/* Signal handlers need it, so there is one. */
static struct {
	const struct consumer *consumer;
	struct ipring *volatile capture;
	struct report report;
	volatile sig_atomic_t stop_signalled, stats_asked;
	bool told_of_waiting, capture_failed;
} session;

static void on_signal(int signal)
{
	if (signal == SIGUSR1) {
		session.stats_asked = true;
		return;
	}
	/* The end of --duration is no reason to hurry a slow reader. */
	if (signal != SIGRTMIN) {
		session.stop_signalled = true;
		watchdog_signalled();
	}
	if (session.capture)
		ipring_stop(session.capture);
}

bool session_stopping(void)
{
	return session.stop_signalled;
}

bool session_capture_failed(void)
{
	return session.capture_failed;
}

static void catch_signals(void)
{
	const int signals[] = { SIGINT, SIGTERM, SIGUSR1, SIGRTMIN };
	struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_RESTART };

	sigfillset(&action.sa_mask);
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		sigaction(signals[i], &action, NULL);
	if (signal(SIGHUP, SIG_IGN) != SIG_IGN) /* as under nohup */
		sigaction(SIGHUP, &action, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
}

/* By a signal, so that capture ends on time even while a write is blocked. */
static int stop_after(uint64_t duration_ns)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGRTMIN };
	struct itimerspec once = { .it_value = timespec_of(duration_ns) };
	timer_t timer;

	if (timer_create(CLOCK_BOOTTIME, &event, &timer) || timer_settime(timer, 0, &once, NULL))
		return errno_failure("cannot set a timer: %m");
	return 0;
}

static uint64_t report_now(void)
{
	bool asked = session.stats_asked;

	if (asked)
		session.stats_asked = false;
	return session.consumer->on_notice ? NEVER : report_due(&session.report, asked);
}

static bool is_standard_error(int fd)
{
	struct stat ours, errors;

	return !fstat(fd, &ours) && !fstat(STDERR_FILENO, &errors) &&
	       ours.st_dev == errors.st_dev && ours.st_ino == errors.st_ino;
}

static void on_stall(void)
{
	const struct output *output = session.consumer->output;

	/* There a message would land in the middle of the line that is being written. */
	if (is_standard_error(output->fd))
		return;
	report_now();
	if (session.stop_signalled && !session.told_of_waiting && !output->cut_off) {
		session.told_of_waiting = true;
		say("waiting for the reader of %s; a second signal ends at once", output->name);
	}
}

static void on_notice(void *ctx, const char *message)
{
	if (session.capture && session.consumer->on_notice) {
		session.consumer->on_notice(ctx, message);
		return;
	}
	report_clear_progress(&session.report);
	say("%s", message);
}

static int open_capture(const struct options *options)
{
	struct ipring_options library = options->library;
	ipring_handler handler = session.consumer->on_packet;
	struct ipring_error error;
	struct ipring *capture;
	int err;

	library.on_packet = handler;
	library.directions = wanted_directions(options->direction);
	library.on_notice = on_notice;
	library.ctx = session.consumer->ctx;
	/* Going back and forth would mean keeping CAP_SYS_ADMIN. */
	library.flags |= IPRING_STAY_IN_NETNS;
	err = ipring_open(&library, &capture, &error);
	if (err)
		return library_failure(err, error.message);
	session.capture = capture;
	if (session.stop_signalled)
		ipring_stop(capture);
	return 0;
}

static int start(const struct options *options)
{
	const struct consumer *consumer = session.consumer;
	struct ipring_info info = { .size = sizeof(info) };
	struct user user;
	int err = choose_user(options->user, &user);

	if (!err)
		err = open_capture(options);

	if (err)
		return err;
	ipring_info(session.capture, &info);
	if (consumer->open)
		err = consumer->open(consumer->ctx, session.capture, &user);
	if (!err)
		err = drop_privileges(&user, info.capabilities | consumer->capabilities);
	if (!err && options->duration_ns)
		err = stop_after(options->duration_ns);
	if (!err && consumer->begin)
		err = consumer->begin(consumer->ctx);
	return err;
}

static void wait_for_work(void)
{
	const struct consumer *consumer = session.consumer;
	struct output *output = consumer->output;
	/* With no events asked for, poll() still tells when a pipe's reader has gone. */
	struct pollfd fds[] = { { .fd = ipring_fd(session.capture), .events = POLLIN },
				{ .fd = consumer->reads_keys ? STDIN_FILENO : -1,
				  .events = POLLIN },
				{ .fd = output && output->may_block ? output->fd : -1 } };
	uint64_t report_due_ns = report_now();
	uint64_t due = consumer->due_ns ? MIN(*consumer->due_ns, report_due_ns) : report_due_ns;
	uint64_t now = due == NEVER ? 0 : monotonic_ns();
	struct timespec timeout = timespec_of(due > now ? due - now : 0);

	ppoll(fds, ARRAY_SIZE(fds), due == NEVER ? NULL : &timeout, NULL);
	if (output && fds[2].revents && !output->error)
		output->error = -EPIPE;
	if (fds[1].revents & (POLLHUP | POLLERR))
		ipring_stop(session.capture);
}

/* Returns an exit status, or the library's negative errno. */
static int pump(void)
{
	const struct consumer *consumer = session.consumer;
	struct output *output = consumer->output;
	int delivered, err = 0;

	while (!err && !ipring_ended(session.capture)) {
		wait_for_work();
		if (output && output->error)
			ipring_stop(session.capture);
		delivered = ipring_drain(session.capture, DRAIN_BUDGET);
		if (delivered < 0)
			return delivered;
		if (consumer->drained)
			err = consumer->drained(consumer->ctx);
		if (output && delivered < DRAIN_BUDGET)
			output_flush(output);
		if (output && output->error)
			ipring_stop(session.capture);
	}
	return err;
}

static int finish(int result)
{
	const struct consumer *consumer = session.consumer;
	struct output *output = consumer->output;
	/* To the command, a file without directions is one from which nothing was selected. */
	bool no_directions = result == -ENOMSG, reader_left;
	int err;

	if (no_directions)
		result = 0;
	session.capture_failed = result < 0;
	err = consumer->end ? consumer->end(consumer->ctx) : 0;
	report_clear_progress(&session.report);
	if (output)
		output_flush(output);
	reader_left = output && (output->error == -EPIPE || output->error == -ECONNRESET);
	if (no_directions)
		say("no packet of the file has a direction: name this host's networks with --local");
	if (result < 0)
		result = failure(result, "%s", ipring_last_error(session.capture));
	if (output && output->error && output->cut_off && !reader_left)
		err = failure(output->error, "stopped waiting for the reader of %s", output->name);
	else if (output && output->error && !reader_left)
		err = failure(output->error, "cannot write to %s: %s", output->name,
			      strerror(-output->error));
	report_end(&session.report, output && !reader_left ? output->lost : 0,
		   !err && !reader_left);
	return result ?: err;
}

int session_run(const struct options *options, const struct consumer *consumer)
{
	struct ipring *capture;
	int err;

	session.consumer = consumer;
	if (consumer->output)
		consumer->output->on_stall = on_stall;
	/* Whoever takes over the notices owns the screen. */
	err = watchdog_init(consumer->output, consumer->on_notice);
	if (err)
		return err;
	catch_signals();
	err = start(options);
	if (!err) {
		report_start(&session.report, options, session.capture);
		err = finish(pump());
	}
	watchdog_forget_output();
	/* Detaching from a thousand interfaces takes seconds. */
	if (consumer->output)
		output_hang_up(consumer->output);
	capture = session.capture;
	session.capture = NULL;
	ipring_close(capture);
	return err;
}
