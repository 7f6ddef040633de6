// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "run.h"

#include <limits.h>
#include <poll.h>
#include <sys/param.h>
#include <unistd.h>

#include "messages.h"

#define CATCH_UP_RETRY_NS (50 * NS_PER_MS)
#define MEMORY_MIN	  (64ULL << 10)
#define MEMORY_MAX	  (1ULL << 50)
#define DRAIN_BUDGET	  16384

#define FIELD(name) offsetof(struct run_options, name)

static SETTER(set_memory)
{
	uint64_t installed = (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
	struct run_options *options = values;
	int err = parse_size(argument, 1000000, MEMORY_MAX, &options->memory);

	if (!err && options->memory < MEMORY_MIN)
		return usage_error("--memory: '%s' is less than 64K", argument.value);
	if (!err && options->memory > installed)
		return usage_error("--memory: '%s' is more than this machine has", argument.value);
	return err;
}

/* clang-format off */
const struct option_spec run_group[] = {
	{ 80, "duration", 0, "SECONDS", "stop after this long", set_seconds, FIELD(duration_ns), 0, 0 },
	{ 245, "memory", 0, "SIZE", "the most for tables and queues; with --before, for its packets (256M)", set_memory, 0, 0, 0 },
	{ 270, "stats", 0, "SECONDS", "rates, drops and CPU on stderr; SIGUSR1 shows them once", set_seconds, FIELD(stats_ns), 0, 0 },
	{ 310, "user", 'Z', "USER", "the user to become (under sudo, the one who ran it)", set_string, FIELD(user), 0, 0 },
	{ 0 }
};
/* clang-format on */

/* A process has one set of signals and one standard error, so it has one session. */
static struct {
	struct consumers *consumers;
	uint64_t catching_up_ns; /* when the last drain for a consumer that was due began */
	unsigned int begun;	 /* how many consumers, from the first on */
	const struct consumer *screen_owner; /* or NULL */
	struct output *outputs[CONSUMERS_MAX];
	unsigned int output_count;
	struct ipring *capture;
	bool reads_file;
	struct status status;
} session;

/* Returns when the next report is due. */
static uint64_t report_now(void)
{
	bool asked = signals_take_stats_request();

	return session.screen_owner ? NEVER : status_due(&session.status, asked);
}

static void on_stall(struct output *stalled)
{
	/* What the other outputs have gathered need not wait, unless they could block too. */
	for (unsigned int i = 0; i < session.output_count; i++)
		if (session.outputs[i] != stalled && !session.outputs[i]->may_block)
			output_flush(session.outputs[i]);
	/* A message would land in the middle of the line that is being written. */
	if (output_shares(stalled, STDERR_FILENO))
		return;
	report_now();
	if (signals_stop_asked() && !stalled->told_of_waiting && !stalled->cut_off) {
		stalled->told_of_waiting = true;
		say("waiting for the reader of %s; a second signal ends at once", stalled->name);
	}
}

void session_notice(const char *message)
{
	if (session.capture && session.screen_owner) {
		session.screen_owner->on_notice(session.screen_owner->ctx, message);
		return;
	}
	status_clear_progress(&session.status);
	say("%s", message);
}

static void on_notice(void *ctx, const char *message)
{
	(void)ctx;
	session_notice(message);
}

static int open_capture(const struct source_options *source)
{
	const struct consumer *screen = session.screen_owner;
	struct ipring_options library = source->library;
	struct ipring_error error;
	struct ipring *capture;
	int err;

	library.size = sizeof(library);
	library.directions = wanted_directions(source->direction);
	library.on_notice = on_notice;
	/* Returning from the other namespace would mean keeping CAP_SYS_ADMIN. */
	library.flags |= IPRING_STAY_IN_NETNS;
	consumers_configure(session.consumers, &library);
	budget_configure(&library);
	err = ipring_open(&library, &capture, &error);
	/* Owners are to blame if it opens without them. */
	if (err && library.flags & IPRING_OWNERS && screen && screen->on_no_owners) {
		const struct ipring_error with_owners = error;

		library.flags &= ~IPRING_OWNERS;
		err = ipring_open(&library, &capture, &error);
		if (!err) {
			say("%s", with_owners.message);
			screen->on_no_owners(screen->ctx, with_owners.message);
		}
	}
	if (err)
		return library_failure(err, error.message);
	session.capture = capture;
	signals_set_capture(capture);
	return 0;
}

/* Does what takes privileges, and then gives them up. */
static int open_all(const struct source_options *source, const char *user_name)
{
	struct ipring_info info = { .size = sizeof(info) };
	struct user user;
	int err = choose_user(user_name, &user);

	if (!err)
		err = open_capture(source);
	if (err)
		return err;
	ipring_info(session.capture, &info);
	for_each_consumer (consumer, session.consumers) {
		err = consumer->open ? consumer->open(consumer->ctx, session.capture, &user) : 0;
		if (err)
			return err;
		info.capabilities |= consumer->capabilities;
	}
	return drop_privileges(&user, info.capabilities);
}

static int begin_consumers(void)
{
	for_each_consumer (consumer, session.consumers) {
		int err = consumer->begin ? consumer->begin(consumer->ctx) : 0;

		if (err)
			return err;
		session.begun++;
	}
	return 0;
}

static int end_consumers(bool capture_failed)
{
	int first_err = 0;

	for (unsigned int i = 0; i < session.begun; i++) {
		const struct consumer *consumer = &session.consumers->all[i];
		int err = consumer->end ? consumer->end(consumer->ctx, capture_failed) : 0;

		if (!first_err)
			first_err = err;
	}
	return first_err;
}

static uint64_t wake_time_of(const struct consumer *consumer)
{
	/* It is still due after its drain, so the capture is holding packets back: do not spin. */
	if (consumer->catches_up && *consumer->due_ns &&
	    *consumer->due_ns <= session.catching_up_ns)
		return session.catching_up_ns + CATCH_UP_RETRY_NS;
	return *consumer->due_ns;
}

static void wait_for_work(void)
{
	enum { CAPTURE, KEYS, FIRST_OUTPUT };
	struct pollfd fds[FIRST_OUTPUT + CONSUMERS_MAX] = {
		[CAPTURE] = { .fd = ipring_fd(session.capture), .events = POLLIN },
		[KEYS] = { .fd = -1, .events = POLLIN },
	};
	uint64_t due = report_now(), now;
	struct timespec timeout;

	for_each_consumer (consumer, session.consumers) {
		if (consumer->due_ns)
			due = MIN(due, wake_time_of(consumer));
		if (consumer->reads_keys)
			fds[KEYS].fd = STDIN_FILENO;
	}
	/* With no events asked for, poll() still tells when a pipe's reader has gone. */
	for (unsigned int i = 0; i < session.output_count; i++) {
		const struct output *output = session.outputs[i];

		fds[FIRST_OUTPUT + i].fd = output->may_block && !output->error ? output->fd : -1;
	}
	now = due == NEVER ? 0 : monotonic_ns();
	timeout = timespec_of(due > now ? due - now : 0);
	ppoll(fds, FIRST_OUTPUT + session.output_count, due == NEVER ? NULL : &timeout, NULL);
	for (unsigned int i = 0; i < session.output_count; i++)
		if (fds[FIRST_OUTPUT + i].revents)
			session.outputs[i]->error = -EPIPE;
	if (fds[KEYS].revents & (POLLHUP | POLLERR))
		ipring_stop(session.capture);
}

static void flush_outputs(void)
{
	for (unsigned int i = 0; i < session.output_count; i++)
		output_flush(session.outputs[i]);
}

static void stop_if_outputs_ended(void)
{
	unsigned int readers_left = 0;

	for (unsigned int i = 0; i < session.output_count; i++) {
		if (output_reader_left(session.outputs[i]))
			readers_left++;
		else if (session.outputs[i]->error)
			ipring_stop(session.capture);
	}
	/* "read -w FILE --print | head" must not leave half a file that looks whole. */
	if (readers_left && (!session.reads_file || readers_left == session.output_count))
		ipring_stop(session.capture);
}

static unsigned int drain_budget(void)
{
	for_each_consumer (consumer, session.consumers) {
		uint64_t now = consumer->catches_up ? monotonic_ns() : 0;

		if (now && now >= *consumer->due_ns) {
			session.catching_up_ns = now;
			return INT_MAX;
		}
	}
	return DRAIN_BUDGET;
}

/* Returns a consumer's error. The library's goes to *capture_err, and has not been said. */
static int pump(int *capture_err)
{
	while (!ipring_ended(session.capture)) {
		int delivered;

		wait_for_work();
		stop_if_outputs_ended();
		delivered = ipring_drain(session.capture, drain_budget());
		if (delivered < 0) {
			*capture_err = delivered;
			break;
		}
		for_each_consumer (consumer, session.consumers) {
			int err = consumer->drained ? consumer->drained(consumer->ctx) : 0;

			if (err)
				return err;
		}
		if (delivered < DRAIN_BUDGET)
			flush_outputs();
		stop_if_outputs_ended();
	}
	return 0;
}

/* Takes the first error so far, and returns it or an output's. */
static int report_outcome(int err)
{
	bool complete = !err;

	for (unsigned int i = 0; i < session.output_count; i++) {
		int output_err = output_check(session.outputs[i]);

		if (!err)
			err = output_err;
		complete &= !session.outputs[i]->error;
	}
	for_each_consumer (consumer, session.consumers)
		if (consumer->report)
			consumer->report(consumer->ctx);
	status_end(&session.status, session.outputs, session.output_count, complete);
	return err;
}

static int run_to_end(void)
{
	int capture_err = 0, err = pump(&capture_err), end_err;
	/* To the command, a file without directions is one from which nothing was selected. */
	bool no_directions = capture_err == -ENOMSG;

	end_err = end_consumers(capture_err && !no_directions);
	status_clear_progress(&session.status);
	flush_outputs();
	if (no_directions && session.status.source->local)
		say("%s", ipring_last_error(session.capture));
	else if (no_directions)
		say("no packet of the file has a direction: name this host's networks with --local");
	else if (capture_err)
		err = failure(capture_err, "%s", ipring_last_error(session.capture));
	return report_outcome(err ?: end_err);
}

int session_run(const struct source_options *source, const struct run_options *options,
		struct consumers *consumers)
{
	bool prints_lines = false;
	int err;

	session.consumers = consumers;
	session.reads_file = source->library.file;
	for_each_consumer (consumer, consumers) {
		prints_lines |= consumer->prints_lines;
		if (consumer->on_notice)
			session.screen_owner = consumer;
		if (consumer->output) {
			consumer->output->on_stall = on_stall;
			session.outputs[session.output_count++] = consumer->output;
		}
	}
	watchdog_init(session.outputs, session.output_count, session.screen_owner);
	err = signals_catch((struct stop_hooks){ watchdog_tick, watchdog_give_up });
	if (!err)
		err = open_all(source, options->user);
	if (!err && options->duration_ns)
		signals_stop_after(options->duration_ns);
	if (!err)
		err = begin_consumers();
	if (err) {
		end_consumers(true);
	} else {
		status_start(&session.status, session.capture, &source->library, options->stats_ns,
			     prints_lines);
		err = run_to_end();
	}
	watchdog_forget_outputs();
	/* Readers see the end first: detaching from a thousand interfaces takes seconds. */
	for (unsigned int i = 0; i < session.output_count; i++)
		output_hang_up(session.outputs[i]);
	signals_set_capture(NULL);
	session.screen_owner = NULL;
	ipring_close(session.capture);
	return err;
}
