// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "recorder.h"

#include <inttypes.h>
#include <stdlib.h>

#include "run/messages.h"
#include "run/signals.h"
#include "window.h"
#include "write/writer.h"

/* How often an idle link's incident is held against the clock. */
#define TICK_NS (100 * NS_PER_MS)

enum phase {
	WAITING,
	DUMPING,  /* until --after has passed since the last trigger */
	JOINABLE, /* for --before longer, since a trigger then would reach back into the incident */
};

struct recorder {
	struct window window;
	struct ipring_filter *trigger; /* or NULL */
	enum phase phase;
	uint64_t phase_end_ns; /* in the packets' time */
	uint64_t since_ns;     /* where the incident begins, or 0 */
	uint64_t trigger_ns;   /* the latest of the incident */
	uint64_t packet_ns;    /* of the last packet */
	uint64_t incidents;

	const struct writer_options *options;
	const struct ipring_options *source;
	struct ipring *capture;
	struct ipring_stats drained; /* as of the last drain */
	uint64_t due_ns;
	uint64_t too_large; /* packets */
	int err;
	struct pool pool;
	struct dumper dumper;
};

/* Ends the run at the first error. */
static void check(struct recorder *recorder, int err)
{
	if (!err || recorder->err)
		return;
	recorder->err = err == -ENOMEM ? out_of_memory() : err;
	ipring_stop(recorder->capture);
}

static void enter(struct recorder *recorder, enum phase phase, uint64_t from_ns, uint64_t for_ns)
{
	recorder->phase = phase;
	recorder->window.is_wanted = phase == DUMPING;
	if (__builtin_add_overflow(from_ns, for_ns, &recorder->phase_end_ns))
		recorder->phase_end_ns = NEVER;
}

/* Drops go into the window, so that an incident's file tells those of its own time only. */
static void note_drops(struct recorder *recorder)
{
	uint64_t count = stats_of(recorder->capture).dropped - recorder->drained.dropped;

	if (!count || recorder->source->file)
		return;
	recorder->drained.dropped += count;
	check(recorder, window_add_drops(&recorder->window, wall_clock_ns(), count));
}

static void advance(struct recorder *recorder, uint64_t now_ns)
{
	if (recorder->phase == DUMPING && now_ns > recorder->phase_end_ns) {
		note_drops(recorder);
		check(recorder, window_hand_over(&recorder->window));
		enter(recorder, JOINABLE, recorder->phase_end_ns, recorder->options->before_ns);
	}
	if (recorder->phase == JOINABLE && now_ns > recorder->phase_end_ns) {
		check(recorder, dumper_end_incident(&recorder->dumper));
		enter(recorder, WAITING, NEVER, 0);
		recorder->since_ns = 0;
	}
}

static void end_incident(struct recorder *recorder)
{
	recorder->phase_end_ns = 0;
	advance(recorder, NEVER);
}

static void begin_incident(struct recorder *recorder, uint64_t time_ns, const char *cause)
{
	uint64_t before_ns = recorder->options->before_ns;
	uint64_t since_ns = time_ns - MIN(time_ns, before_ns);
	uint64_t evicted_ns = recorder->window.evicted_ns;

	say("incident %" PRIu64 " begins, on %s", ++recorder->incidents, cause);
	if (evicted_ns && evicted_ns >= since_ns)
		say("memory held only %.3f of the %g seconds before it; --memory makes it larger",
		    (double)(time_ns - MIN(time_ns, evicted_ns)) / NS_PER_SEC,
		    (double)before_ns / NS_PER_SEC);
	if (!recorder->dumper.running && !recorder->err)
		check(recorder, dumper_start(&recorder->dumper));
	if (recorder->dumper.running)
		check(recorder, dumper_begin_incident(&recorder->dumper, since_ns, time_ns));
	recorder->since_ns = since_ns;
	recorder->trigger_ns = time_ns;
}

static void trigger(struct recorder *recorder, uint64_t time_ns, const char *cause)
{
	/* Where times go back, the incident would leave out its own trigger. */
	if (time_ns < recorder->since_ns)
		end_incident(recorder);
	/* One file would hide that packets are missing between the two. */
	if (recorder->phase == JOINABLE && recorder->window.evicted_ns)
		end_incident(recorder);
	if (recorder->phase == WAITING)
		begin_incident(recorder, time_ns, cause);
	if (!recorder->dumper.running)
		return;
	recorder->trigger_ns = MAX(recorder->trigger_ns, time_ns);
	enter(recorder, DUMPING, recorder->trigger_ns, recorder->options->after_ns);
}

static void record_packet(void *ctx, const struct ipring_packet *packet)
{
	struct recorder *recorder = ctx;
	enum entry_kind kind = ENTRY_PACKET;
	int err;

	recorder->packet_ns = packet->time_ns;
	if (unlikely(packet->time_ns > recorder->phase_end_ns))
		advance(recorder, packet->time_ns);
	/* More than a little disorder: a clock was set back, or files were joined. */
	if (unlikely(packet->time_ns + NS_PER_SEC < recorder->since_ns))
		end_incident(recorder);
	if (recorder->trigger && unlikely(ipring_filter_matches(recorder->trigger, packet))) {
		trigger(recorder, packet->time_ns, "a packet that matches --trigger");
		kind = ENTRY_TRIGGER;
	}
	err = window_add_packet(&recorder->window, packet, kind);
	if (unlikely(err == -EMSGSIZE))
		recorder->too_large++;
	else if (unlikely(err))
		check(recorder, err);
}

static void trigger_if_asked(struct recorder *recorder)
{
	if (signals_take_dump_request())
		trigger(recorder, recorder->source->file ? recorder->packet_ns : wall_clock_ns(),
			"SIGUSR2");
}

/* On an idle link no packet shows that an incident is over. */
static void follow_clock(struct recorder *recorder)
{
	uint64_t latency_ns = (recorder->source->latency_ms ?: IPRING_LATENCY_DEFAULT) * NS_PER_MS;
	uint64_t captured = stats_of(recorder->capture).captured, now_ns = wall_clock_ns();

	/* If the clock has been set back, the dump would otherwise last until it has caught up. */
	if (now_ns + NS_PER_SEC < recorder->trigger_ns)
		end_incident(recorder);
	else if (captured == recorder->drained.captured && !signals_dump_asked())
		advance(recorder, now_ns - latency_ns);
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
	if (recorder->phase == DUMPING)
		check(recorder, window_hand_over(&recorder->window));
	if (recorder->dumper.failed)
		ipring_stop(recorder->capture);
	recorder->due_ns = is_live && recorder->phase != WAITING ? monotonic_ns() + TICK_NS : NEVER;
	return 0;
}

static int open_recorder(void *ctx, struct ipring *capture, const struct user *user)
{
	struct recorder *recorder = ctx;

	recorder->capture = capture;
	return recorder->dumper.writer.open(recorder->dumper.writer.ctx, capture, user);
}

static void say_counts(const struct recorder *recorder)
{
	const struct dumper *dumper = &recorder->dumper;
	uint64_t lost = dumper->writer.output->lost;

	if (recorder->too_large)
		say("%" PRIu64 " packets were larger than --memory, and were not held",
		    recorder->too_large);
	if (lost)
		say("%" PRIu64 " of the captured packets were not written", lost);
	say("%" PRIu64 " packets written in %" PRIu64 " incidents, %" PRIu64 " outside them",
	    dumper->packets - lost, dumper->incidents,
	    stats_of(recorder->capture).captured - dumper->packets - recorder->too_large);
}

static int end_recorder(void *ctx, bool capture_failed)
{
	struct recorder *recorder = ctx;
	int err;

	(void)capture_failed;
	trigger_if_asked(recorder);
	if (recorder->phase != WAITING)
		end_incident(recorder);
	err = dumper_end(&recorder->dumper);
	if (!recorder->dumper.abandoned)
		say_counts(recorder);
	return recorder->err ?: err;
}

static int close_recorder(void *ctx, bool failed)
{
	struct recorder *recorder = ctx;
	const struct consumer *writer = &recorder->dumper.writer;
	int err;

	/* The thread is stuck in a write, and may use all of this until the process ends. */
	if (recorder->dumper.abandoned)
		return 0;
	err = writer->close ? writer->close(writer->ctx, failed) : 0;
	ipring_filter_free(recorder->trigger);
	window_free(&recorder->window);
	pool_free(&recorder->pool);
	free(recorder);
	return err;
}

/* Returns the families that the capture would take by itself. */
static int families_of(const struct ipring_options *source)
{
	struct ipring_filter *filter;
	int result = ipring_filter_compile(source->filter ?: "", &filter, NULL);

	if (!result)
		result = ipring_filter_families(filter, source->families, NULL);
	ipring_filter_free(filter);
	return result;
}

/* A trigger that names another family widens the default, as the capture's filter does. */
static void widen_families(const struct ipring_filter *trigger, struct ipring_options *source)
{
	int needed = ipring_filter_families(trigger, 0, NULL), taken;

	if (needed == IPRING_FAMILY_IPV4)
		return;
	/* ipring_open() says what is wrong with a filter. */
	taken = families_of(source);
	if (taken > 0)
		source->families = taken | (needed > 0 ? needed : 0);
}

static int compile_trigger(struct recorder *recorder, struct ipring_options *source)
{
	struct ipring_error error;
	int result = ipring_filter_compile_with(recorder->options->trigger, source->flags,
						&recorder->trigger, &error);

	if (!result && !source->families)
		widen_families(recorder->trigger, source);
	if (!result)
		result = ipring_filter_families(recorder->trigger, source->families, &error);
	if (result < 0)
		return failure(result == -EINVAL ? -EUSAGE : result, "--trigger: %s",
			       error.message);
	return 0;
}

int recorder_create(struct consumer *consumer, const struct writer_options *options,
		    struct ipring_options *source, const char *user_name)
{
	struct recorder *recorder = malloc(sizeof(*recorder));
	struct consumer *writer;
	int err;

	if (!recorder)
		return out_of_memory();
	*recorder = (struct recorder){
		.options = options, .source = source, .phase_end_ns = NEVER, .due_ns = NEVER
	};
	pool_init(&recorder->pool, options->memory_bytes);
	dumper_init(&recorder->dumper, &recorder->pool);
	window_init(&recorder->window, options->before_ns, &recorder->dumper);
	recorder->window.source_can_wait = source->file;
	writer = &recorder->dumper.writer;
	err = options->trigger ? compile_trigger(recorder, source) : 0;
	if (!err)
		err = writer_create(writer, options, source, user_name);
	if (!err && !source->file && pool_reserve(&recorder->pool))
		err = out_of_memory();
	*consumer = (struct consumer){ .on_packet = record_packet,
				       .ctx = recorder,
				       .flags = writer->flags,
				       .snaplen = writer->snaplen,
				       .capabilities = writer->capabilities,
				       .open = open_recorder,
				       .drained = after_drain,
				       .end = end_recorder,
				       .close = close_recorder,
				       .due_ns = &recorder->due_ns };
	return err;
}
