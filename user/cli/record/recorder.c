// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * The recorder's times are the boot clock's in a live capture, so that a step of the wall clock
 * moves no window, and otherwise the file's. Between drains, it moves what incidents are owed from
 * the window to the writer, as far as the writer's write queue has room.
 */
#include "recorder.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "run/messages.h"
#include "run/run.h"
#include "window.h"
#include "write/storage.h"
#include "write/writer.h"

#define TRIGGER_COMMENT "trigger"
/* How often an idle link's incident is held against the clock, and a wait looks for signals. */
#define TICK_NS (100 * NS_PER_MS)
/* How soon a full write queue is tried again. */
#define RETRY_NS (2 * NS_PER_MS)
/* Also long enough for two signals that were sent as one request to have arrived. */
#define QUIET_WAIT_NS (200 * NS_PER_MS)
/* Packets that are further apart may have a step of the clock between them. */
#define STEP_MIN_NS NS_PER_MS
/* The most that is moved between two drains, so that the ring does not fill meanwhile. */
#define MOVE_BYTES_MAX (4 << 20)
/* That wait for the disk. Tiny ones could otherwise take more memory than their packets. */
#define INCIDENTS_MAX 4096

enum phase {
	WAITING,
	DUMPING,  /* until --after has passed since the last trigger */
	JOINABLE, /* for --before longer, since a trigger then would reach back into the incident */
};

struct incident {
	uint64_t from, until; /* positions in the window */
	uint64_t since_ns;    /* what is older is left out */
	uint64_t name_ns;     /* the trigger's time of day */
	uint64_t packets;     /* that have gone to the writer */
};

struct recorder {
	struct window window;
	struct ipring_filter *trigger; /* or NULL */
	enum phase phase;
	uint64_t phase_end_ns;
	uint64_t since_ns;   /* where the incident begins, or 0 */
	uint64_t trigger_ns; /* the latest of the incident */
	uint64_t packet_ns;  /* of the last packet */

	struct consumer writer;
	struct write_queue *queue; /* NULL until the first incident */
	/* How many incidents were triggered, and how many the writer has begun and ended. */
	uint64_t triggered, begun, ended;
	uint64_t packets, dropped; /* that the writer was given */
	bool abandoned;		   /* signals have ended a wait for the disk */

	const struct writer_options *options;
	const struct ipring_options *source;
	struct ipring *capture;
	struct ipring_stats drained; /* as of the last drain */
	uint64_t due_ns;
	uint64_t too_large; /* packets */
	int err;
	struct incident incidents[INCIDENTS_MAX];
};

/* Ends the run at the first error. */
static void check(struct recorder *recorder, int err)
{
	if (!err || recorder->err)
		return;
	recorder->err = err == -ENOMEM ? out_of_memory() : err;
	ipring_stop(recorder->capture);
}

static uint64_t boot_clock_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_BOOTTIME, &now);
	return now.tv_sec * NS_PER_SEC + now.tv_nsec;
}

/* Corrects the offset by as little as it must, so that it stays the same between steps. */
static void keep_offset_within(struct window *window, int64_t least, int64_t most)
{
	window_set_clock_offset(window, MAX(least, MIN(window->clock_offset, most)));
}

/* Returns the recorder's time, and finds how far the wall clock is ahead. */
static uint64_t read_clocks(struct recorder *recorder)
{
	uint64_t before, wall, after;

	if (recorder->source->file)
		return recorder->packet_ns;
	before = boot_clock_ns();
	wall = wall_clock_ns();
	after = boot_clock_ns();
	keep_offset_within(&recorder->window, (int64_t)(wall - after), (int64_t)(wall - before));
	return after;
}

static __attribute__((noinline)) void look_for_step(struct recorder *recorder, uint64_t time_ns)
{
	uint64_t now_ns = read_clocks(recorder);

	/* It may have got its time before the step, but it came between the last packet and now. */
	keep_offset_within(&recorder->window, (int64_t)(time_ns - now_ns),
			   (int64_t)(time_ns - recorder->packet_ns));
}

static struct incident *incident_at(struct recorder *recorder, uint64_t index)
{
	return &recorder->incidents[index % INCIDENTS_MAX];
}

/* Returns false if it had to leave some for later. */
static bool move_incidents(struct recorder *recorder)
{
	struct writer *writer = recorder->writer.ctx;
	struct window *window = &recorder->window;
	struct held held = { 0 };
	size_t moved = 0;

	while (recorder->ended < recorder->triggered) {
		struct incident *incident = incident_at(recorder, recorder->ended);

		if (moved > MOVE_BYTES_MAX || write_queue_is_full(recorder->queue))
			return false;
		if (recorder->begun == recorder->ended) {
			recorder->begun++;
			window->read = MAX(window->read, incident->from);
			writer_begin_incident(writer, incident->name_ns);
		} else if (window_take(window, incident->until, &held)) {
			moved += held.len;
			if (held.time_ns < incident->since_ns)
				continue;
			if (!held.block) {
				recorder->dropped += held.drops;
				continue;
			}
			incident->packets++;
			recorder->packets++;
			writer_put_block(writer, &held.packet, held.block);
		} else if (recorder->begun == recorder->triggered && recorder->phase != WAITING) {
			output_flush(recorder->writer.output);
			break;
		} else {
			writer_end_incident(writer, ++recorder->ended, incident->packets);
		}
	}
	return true;
}

/* Moves what it can, or else waits a moment for the disk. Returns whether to go on. */
static bool wait_for_disk(struct recorder *recorder)
{
	if (signals_hurry_asked() && write_queue_is_full(recorder->queue))
		recorder->abandoned = true;
	if (recorder->abandoned)
		return false;
	if (write_queue_is_full(recorder->queue))
		write_queue_wait_for(recorder->queue, TICK_NS);
	return !move_incidents(recorder);
}

/* A file can wait for the disk at no loss. */
static void catch_up_if_stored(struct recorder *recorder)
{
	while (recorder->source->file && recorder->queue && wait_for_disk(recorder))
		;
}

/* Takes the result of adding to the window, and returns whether to add again. */
static bool must_retry(struct recorder *recorder, int err)
{
	if (err == -EMSGSIZE)
		recorder->too_large++;
	else if (err != -EAGAIN)
		check(recorder, err);
	else
		return wait_for_disk(recorder) || !recorder->abandoned;
	return false;
}

static void enter(struct recorder *recorder, enum phase phase, uint64_t from_ns, uint64_t for_ns)
{
	struct window *window = &recorder->window;

	recorder->phase = phase;
	if (__builtin_add_overflow(from_ns, for_ns, &recorder->phase_end_ns))
		recorder->phase_end_ns = NEVER;
	if (phase == WAITING)
		return;
	window->owed = phase == DUMPING ? UINT64_MAX : window_position(window);
	window->evicted_ns = 0;
	incident_at(recorder, recorder->triggered - 1)->until = window->owed;
}

/* Drops go into the window, so that an incident's file tells those of its own time only. */
static void note_drops(struct recorder *recorder)
{
	uint64_t count = stats_of(recorder->capture).dropped - recorder->drained.dropped;

	if (!count || recorder->source->file)
		return;
	recorder->drained.dropped += count;
	while (must_retry(recorder, window_add_drops(&recorder->window, boot_clock_ns(), count)))
		;
}

static void advance(struct recorder *recorder, uint64_t now_ns)
{
	if (recorder->phase == DUMPING && now_ns > recorder->phase_end_ns) {
		note_drops(recorder);
		enter(recorder, JOINABLE, recorder->phase_end_ns, recorder->options->before_ns);
	}
	if (recorder->phase == JOINABLE && now_ns > recorder->phase_end_ns) {
		enter(recorder, WAITING, NEVER, 0);
		recorder->since_ns = 0;
	}
	catch_up_if_stored(recorder);
}

static void end_incident(struct recorder *recorder)
{
	recorder->phase_end_ns = 0;
	advance(recorder, NEVER);
}

static bool begin_incident(struct recorder *recorder, uint64_t time_ns, const char *cause)
{
	const struct window *window = &recorder->window;
	uint64_t before_ns = recorder->options->before_ns;
	uint64_t since_ns = time_ns - MIN(time_ns, before_ns);

	if (!recorder->queue && !recorder->err)
		check(recorder, writer_prepare_incidents(recorder->writer.ctx, &recorder->dropped,
							 &recorder->queue));
	while (recorder->triggered - recorder->ended == INCIDENTS_MAX && wait_for_disk(recorder))
		;
	if (!recorder->queue || recorder->abandoned)
		return false;
	*incident_at(recorder, recorder->triggered++) =
		(struct incident){ .from = window->given_up,
				   .since_ns = since_ns,
				   .name_ns = time_ns + window->clock_offset };
	say("incident %" PRIu64 " begins, on %s", recorder->triggered, cause);
	if (window->evicted_ns && window->evicted_ns >= since_ns)
		say("memory held only %.3f of the %g seconds before it; --memory makes it larger",
		    (double)(time_ns - MIN(time_ns, window->evicted_ns)) / NS_PER_SEC,
		    (double)before_ns / NS_PER_SEC);
	recorder->since_ns = since_ns;
	recorder->trigger_ns = time_ns;
	return true;
}

static void trigger(struct recorder *recorder, uint64_t time_ns, const char *cause)
{
	/* Where times go back, the incident would leave out its own trigger. */
	if (time_ns < recorder->since_ns)
		end_incident(recorder);
	/* One file would hide that packets are missing between the two. */
	if (recorder->phase == JOINABLE && recorder->window.evicted_ns)
		end_incident(recorder);
	if (recorder->phase == WAITING && !begin_incident(recorder, time_ns, cause))
		return;
	recorder->trigger_ns = MAX(recorder->trigger_ns, time_ns);
	enter(recorder, DUMPING, recorder->trigger_ns, recorder->options->after_ns);
}

static void record_packet(void *ctx, const struct ipring_packet *packet)
{
	struct recorder *recorder = ctx;
	struct window *window = &recorder->window;
	const char *comment = NULL;
	uint64_t time_ns;
	int err;

	if (unlikely(packet->time_ns - window->clock_offset - recorder->packet_ns > STEP_MIN_NS) &&
	    !recorder->source->file)
		look_for_step(recorder, packet->time_ns);
	recorder->packet_ns = time_ns = packet->time_ns - window->clock_offset;
	if (unlikely(time_ns > recorder->phase_end_ns))
		advance(recorder, time_ns);
	/* More than a little disorder, as in files that were joined. */
	if (unlikely(time_ns + NS_PER_SEC < recorder->since_ns) && recorder->source->file)
		end_incident(recorder);
	if (recorder->trigger && unlikely(ipring_filter_matches(recorder->trigger, packet))) {
		trigger(recorder, time_ns, "a packet that matches --trigger");
		comment = TRIGGER_COMMENT;
	}
	do
		err = window_add_packet(window, packet, comment);
	while (unlikely(err) && must_retry(recorder, err));
}

static void trigger_if_asked(struct recorder *recorder)
{
	if (signals_take_dump_request())
		trigger(recorder, read_clocks(recorder), "SIGUSR2");
}

/* On an idle link no packet shows that an incident is over. */
static void follow_clock(struct recorder *recorder)
{
	uint64_t latency_ns = (recorder->source->latency_ms ?: IPRING_LATENCY_DEFAULT) * NS_PER_MS;
	uint64_t captured = stats_of(recorder->capture).captured, now_ns = boot_clock_ns();

	if (captured == recorder->drained.captured && !signals_dump_asked())
		advance(recorder, now_ns - MIN(now_ns, latency_ns));
	recorder->drained.captured = captured;
}

static int after_drain(void *ctx)
{
	struct recorder *recorder = ctx;
	bool is_live = !recorder->source->file;

	note_drops(recorder);
	if (is_live && recorder->phase != WAITING)
		follow_clock(recorder);
	trigger_if_asked(recorder);
	catch_up_if_stored(recorder);
	recorder->due_ns = NEVER;
	if (recorder->abandoned)
		ipring_stop(recorder->capture);
	else if (!move_incidents(recorder))
		recorder->due_ns =
			monotonic_ns() + (write_queue_is_full(recorder->queue) ? RETRY_NS : 0);
	else if (is_live && recorder->phase != WAITING)
		recorder->due_ns = monotonic_ns() + TICK_NS;
	return 0;
}

static int open_recorder(void *ctx, struct ipring *capture, const struct user *user)
{
	struct recorder *recorder = ctx;
	int err = recorder->writer.open(recorder->writer.ctx, capture, user);

	recorder->capture = capture;
	recorder->window.encoder = writer_pcapng(recorder->writer.ctx);
	return err;
}

static int begin_recorder(void *ctx)
{
	return writer_await_incidents(((struct recorder *)ctx)->writer.ctx);
}

static void say_counts(const struct recorder *recorder)
{
	uint64_t lost = recorder->writer.output->lost;

	if (recorder->too_large)
		say("%" PRIu64 " packets were larger than --memory, and were not held",
		    recorder->too_large);
	if (lost)
		say("%" PRIu64 " of the captured packets were not written", lost);
	say("%" PRIu64 " packets written in %" PRIu64 " incidents, %" PRIu64 " outside them",
	    recorder->packets - lost, recorder->triggered,
	    stats_of(recorder->capture).captured - recorder->packets - recorder->too_large);
}

/* Returns false if a stop signal came after the notice. */
static bool write_the_rest(struct recorder *recorder)
{
	uint64_t notice_ns = monotonic_ns() + QUIET_WAIT_NS;
	unsigned int stops = 0;

	for (;;) {
		bool moved_all = move_incidents(recorder);

		if ((moved_all || write_queue_is_full(recorder->queue)) &&
		    write_queue_wait_for(recorder->queue, TICK_NS) && moved_all)
			return true;
		if (notice_ns == NEVER && signals_stop_count() != stops)
			return false;
		if (monotonic_ns() >= notice_ns) {
			stops = signals_stop_count();
			notice_ns = NEVER;
			say("waiting for the incident to be written; a signal gives it up");
		}
	}
}

static int end_recorder(void *ctx, bool capture_failed)
{
	struct recorder *recorder = ctx;
	int err;

	(void)capture_failed;
	trigger_if_asked(recorder);
	if (recorder->phase != WAITING)
		end_incident(recorder);
	if (recorder->abandoned || (recorder->queue && !write_the_rest(recorder))) {
		recorder->abandoned = true;
		return failure(-ECANCELED, "stopped waiting, so the incident is incomplete");
	}
	err = writer_finish_incidents(recorder->writer.ctx);
	say_counts(recorder);
	return recorder->err ?: err;
}

static int close_recorder(void *ctx, bool failed)
{
	struct recorder *recorder = ctx;
	const struct consumer *writer = &recorder->writer;
	int err;

	/* The write queue's thread is stuck in a write, and may use the writer until the process
	 * ends. */
	if (recorder->abandoned)
		return 0;
	err = writer->close ? writer->close(writer->ctx, failed) : 0;
	ipring_filter_free(recorder->trigger);
	window_free(&recorder->window);
	free(recorder);
	return err;
}

static int compile_trigger(struct recorder *recorder, const struct ipring_options *source)
{
	struct ipring_error error;
	int result = ipring_filter_compile_with(recorder->options->trigger, source->flags,
						&recorder->trigger, &error);

	if (!result)
		result = ipring_filter_families(recorder->trigger, source->families, &error);
	if (result < 0)
		return failure(result == -EINVAL ? -EUSAGE : result, "--trigger: %s",
			       error.message);
	return 0;
}

int recorder_create(struct consumer *consumer, const struct writer_options *options,
		    const struct ipring_options *source, const char *user_name)
{
	struct recorder *recorder = calloc(1, sizeof(*recorder));
	struct consumer *writer;
	int err;

	if (!recorder)
		return out_of_memory();
	recorder->options = options;
	recorder->source = source;
	recorder->phase_end_ns = recorder->due_ns = NEVER;
	window_init(&recorder->window, options->before_ns, options->memory_bytes);
	writer = &recorder->writer;
	err = options->trigger ? compile_trigger(recorder, source) : 0;
	if (!err)
		err = writer_create(writer, options, source, user_name);
	if (!err && !source->file && !chunks_reserve(&recorder->window.chunks))
		err = out_of_memory();
	*consumer = (struct consumer){ .on_packet = record_packet,
				       .ctx = recorder,
				       .flags = writer->flags,
				       .snaplen = writer->snaplen,
				       .capabilities = writer->capabilities,
				       .open = open_recorder,
				       .begin = begin_recorder,
				       .drained = after_drain,
				       .end = end_recorder,
				       .close = close_recorder,
				       .due_ns = &recorder->due_ns };
	return err;
}
