// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "interval_timer.h"

#include <assert.h>
#include <errno.h>
#include <stdio.h>
#include <sys/param.h>

#include "format/append.h"
#include "run/budget.h"
#include "run/messages.h"

/* A file's packet that is a little late, as between CPUs, counts in the interval at hand. */
#define LATENESS_MAX_NS NS_PER_SEC
/* In the year 2116. A damaged file may claim any time, and sums of times must not overflow. */
#define TIME_MAX_NS (1ULL << 62)

#define FIELD(name) offsetof(struct meter_options, name)

/* clang-format off */
const struct option_spec meter_group[] = {
	{ 90, "interval", 0, "SECONDS", "time between reports (1)", set_seconds, FIELD(interval_ns), 0, 0 },
	{ 91, "group", 0, "conversation|host|port|interface|process|container", "what a row stands for", set_choice, FIELD(grouping), 0, 0 },
	{ 92, "tcp", 0, NULL, "count retransmissions, resets and other signs of trouble", set_true, FIELD(tcp), 0, 0 },
	{ 0 }
};
/* clang-format on */

#define for_each_sink(sink, meter)                                                                 \
	for (struct sink * (sink) = (meter)->sinks; (sink) < (meter)->sinks + (meter)->sink_count; \
	     (sink)++)

void meter_add_sink(struct meter *meter, struct sink sink)
{
	assert(meter->sink_count < SINKS_MAX);
	meter->sinks[meter->sink_count++] = sink;
}

bool asks_for_owners(const struct meter_options *options)
{
	const struct ipring_options *library = &options->source.library;

	return library->flags & IPRING_OWNERS || library->pid || library->comm || library->cgroup ||
	       library->container || groups_by_owner(options->grouping);
}

bool meter_needs_owners(const struct meter_options *options)
{
	return asks_for_owners(options) || (options->has_screen && !options->no_process);
}

bool meter_needs_dedup(const struct meter_options *options)
{
	return meter_needs_owners(options) &&
	       (options->has_screen || groups_by_owner(options->grouping));
}

static bool has_dedup(const struct meter *meter)
{
	return meter->dedup.entries;
}

/* Forgets the owners that nothing refers to. If they are too many, idle rows give way first. */
static void sweep_owners(struct meter *meter, int64_t now_ns)
{
	struct flow_table *table = &meter->table;
	struct owner_table *owners = &table->owners;

	if (owner_table_is_crowded(owners)) {
		flow_table_evict_idle(table, now_ns);
		dedup_forget(&meter->dedup, table, INT64_MAX);
	}
	for (uint32_t i = 0; i < table->hash.count; i++)
		owner_table_keep(owners, &table->hash.rows[i].key);
	for (uint32_t i = 0; i < meter->dedup.hash.count; i++)
		owner_table_keep(owners, &meter->dedup.hash.rows[i].key);
	tcp_health_keep_owners(&meter->tcp, owners);
	for_each_sink (sink, meter)
		if (sink->keep_owners)
			sink->keep_owners(sink->ctx, owners);
	owner_table_sweep(owners);
}

static void tell_of_overflow(struct meter *meter)
{
	char message[128];

	if (!meter->table.overflowed || meter->told_of_overflow || !budget_limits(MEMORY_FLOWS))
		return;
	meter->told_of_overflow = true;
	snprintf(message, sizeof(message),
		 "memory holds %u conversations; more are summed as other",
		 meter->table.hash.capacity);
	session_notice(message);
}

static int hand_over(struct meter *meter, struct interval interval)
{
	int first_err = 0;

	flow_table_flush(&meter->table);
	tell_of_overflow(meter);
	interval.table = &meter->table;
	interval.capture = meter->capture;
	if (meter->options->tcp)
		tcp_health_settle(&meter->tcp, interval.end_ns, interval.last);
	if (has_dedup(meter)) {
		dedup_take(&meter->dedup, &meter->table);
		interval.dedup = &meter->dedup;
	}
	for_each_sink (sink, meter) {
		int err = sink->take(sink->ctx, &interval);

		first_err = first_err ?: err;
	}
	if (has_dedup(meter))
		dedup_advance(&meter->dedup, &meter->table, interval.end_ns);
	if (flow_table_has_owners(&meter->table) && owner_table_needs_sweep(&meter->table.owners))
		sweep_owners(meter, interval.end_ns);
	flow_table_advance(&meter->table, interval.end_ns);
	return first_err;
}

/* now is by monotonic_ns(), and wall_now is the same moment. */
static int end_live_interval(struct meter *meter, uint64_t now, uint64_t wall_now, bool last)
{
	struct interval interval = { .end_ns = (int64_t)wall_now,
				     .length_ns = now - meter->start_ns,
				     .last = last };

	meter->start_ns = now;
	meter->due_ns = next_due_ns(meter->opened_ns, meter->interval_ns, now);
	losses_take(&meter->losses, interval.end_ns);
	return hand_over(meter, interval);
}

/*
 * An interval ends where the capture has caught up to, and not where the reader happens to be. So a
 * stall makes one long interval, and its backlog is no spike in the next.
 */
int meter_update(void *ctx)
{
	struct ipring_info info = { .size = sizeof(info) };
	struct meter *meter = ctx;
	uint64_t now, wall_now, ago;
	int err;

	if (meter->options->source.library.file)
		return meter->err;
	now = monotonic_ns();
	if (now < meter->due_ns)
		return 0;
	wall_now = wall_clock_ns();
	ipring_info(meter->capture, &info);
	ago = wall_now - MIN(info.caught_up_ns, wall_now);
	if (ago > now - meter->due_ns)
		return 0;
	err = losses_prepare(&meter->losses, false);
	if (err != -EAGAIN)
		return err ?: end_live_interval(meter, now - ago, wall_now - ago, false);
	meter->due_ns = now + LOSSES_RETRY_NS;
	return 0;
}

static int end_last_live_interval(struct meter *meter)
{
	const struct timespec pause = timespec_of(LOSSES_RETRY_NS);
	uint64_t now = monotonic_ns(), wall_now = wall_clock_ns();
	int err;

	while ((err = losses_prepare(&meter->losses, true)) == -EAGAIN)
		nanosleep(&pause, NULL);
	return end_live_interval(meter, now, wall_now, true) ?: err;
}

static int end_file_interval(struct meter *meter, uint64_t end_ns, bool last)
{
	return hand_over(meter, (struct interval){ .end_ns = (int64_t)end_ns,
						   .length_ns = end_ns - meter->start_ns,
						   .last = last });
}

/* It ends with its latest packet, as a live capture's ends with the capture. */
static int end_last_file_interval(struct meter *meter)
{
	int64_t end_ns = (int64_t)meter->start_ns;

	flow_table_flush(&meter->table);
	tell_of_overflow(meter);
	for_each_active (row, &meter->table)
		end_ns = MAX(end_ns, row->last_ns);
	return end_file_interval(meter, end_ns, true);
}

/* Intervals lie whole periods from the first packet, and those without packets are left out. */
static void move_to_interval_of(struct meter *meter, uint64_t time_ns)
{
	uint64_t period = meter->interval_ns, since_start;

	if (meter->file_begun)
		meter->err = meter->err ?: end_file_interval(meter, meter->due_ns, false);
	else
		meter->opened_ns = time_ns;
	meter->file_begun = true;
	since_start = (time_ns % period + period - meter->opened_ns % period) % period;
	meter->start_ns = time_ns - MIN(since_start, time_ns);
	meter->due_ns = time_ns + (period - since_start);
}

static always_inline void keep_up_with_file(struct meter *meter, uint64_t time_ns)
{
	if (unlikely(time_ns >= meter->due_ns || time_ns + LATENESS_MAX_NS < meter->start_ns))
		move_to_interval_of(meter, time_ns);
}

static always_inline void count_file_packet(struct meter *meter, const struct ipring_packet *packet,
					    ipring_handler count)
{
	struct ipring_packet mended;

	if (packet->direction == IPRING_UNDIRECTED || unlikely(packet->time_ns > TIME_MAX_NS)) {
		mended = *packet;
		mended.direction = packet->direction ?:
					   direction_of_datagram(&meter->fragments, packet,
								 guess_direction(packet));
		mended.time_ns = MIN(packet->time_ns, TIME_MAX_NS);
		packet = &mended;
	}
	keep_up_with_file(meter, packet->time_ns);
	count(meter, packet);
}

static void follow_packet(void *meter, const struct ipring_packet *packet)
{
	tcp_health_packet(&((struct meter *)meter)->tcp, packet);
}

static void take_file_packet(void *meter, const struct ipring_packet *packet)
{
	count_file_packet(meter, packet, flow_table_packet);
}

static void take_owned_file_packet(void *meter, const struct ipring_packet *packet)
{
	count_file_packet(meter, packet, flow_table_owned_packet);
}

static void follow_file_packet(void *meter, const struct ipring_packet *packet)
{
	count_file_packet(meter, packet, follow_packet);
}

static void count_inner(struct meter *meter, const struct ipring_packet *packet,
			const struct ipring_packet *inner)
{
	if (meter->options->tcp)
		tcp_health_inner(&meter->tcp, packet, inner);
	else
		flow_table_count_inner(&meter->table, packet, inner);
}

/* The outer ports say nothing of who is the client. Either layer may be a fragment. */
static enum ipring_direction guess_in_tunnel(struct meter *meter,
					     const struct ipring_packet *packet,
					     const struct ipring_packet *inner)
{
	enum ipring_direction guess =
		direction_of_datagram(&meter->fragments, inner, guess_direction(inner));

	return direction_of_datagram(&meter->fragments, packet, guess);
}

/* Stands in for the handler, so that a interval timer without --tunnels has nothing to test. */
static void open_tunnel(void *ctx, const struct ipring_packet *packet)
{
	struct meter *meter = ctx;
	const struct ipring_options *source = &meter->options->source.library;
	struct ipring_packet inner, mended;

	if (!innermost_packet(packet, source->flags, &inner)) {
		meter->on_plain_packet(meter, packet);
		return;
	}
	if (source->file) {
		mended = *packet;
		mended.direction = inner.direction =
			packet->direction ?: guess_in_tunnel(meter, packet, &inner);
		mended.time_ns = inner.time_ns = MIN(packet->time_ns, TIME_MAX_NS);
		packet = &mended;
		keep_up_with_file(meter, packet->time_ns);
	}
	meter->table.wire_tunnel_id = inner.tunnel.id;
	if (inner.tunnel.has_id)
		inner.tunnel.id = tunnel_pairs_id(&meter->pairs, packet, &inner);
	count_inner(meter, packet, &inner);
}

/* Counts first, which may end an interval that the packet is not part of. */
static void take_with_name(void *ctx, const struct ipring_packet *packet)
{
	struct meter *meter = ctx;

	meter->count_packet(meter, packet);
	name_table_take(meter->names, &meter->table, packet,
			tunnel_flags(&meter->options->source.library));
}

static int add_names(struct meter *meter, struct consumer *consumer)
{
	meter->count_packet = consumer->on_packet;
	consumer->on_packet = take_with_name;
	consumer->flags |= IPRING_NAMES;
	meter->names = name_table_new(memory_share(MEMORY_NAME_TABLE));
	return meter->names ? 0 : out_of_memory();
}

static int open_meter(void *ctx, struct ipring *capture, const struct user *user)
{
	struct meter *meter = ctx;

	meter->capture = capture;
	if (!meter->options->source.library.file) {
		int err = losses_open(&meter->losses, &meter->table, capture,
				      meter->options->source.direction != DIRECTION_IN);

		if (err)
			return err;
		meter->opened_ns = meter->start_ns = monotonic_ns();
		meter->due_ns = meter->start_ns + meter->interval_ns;
	}
	for_each_sink (sink, meter) {
		int err = sink->open ? sink->open(sink->ctx, capture, user) : 0;

		if (err)
			return err;
	}
	return 0;
}

static int end_meter(void *ctx, bool capture_failed)
{
	struct meter *meter = ctx;

	(void)capture_failed;
	if (!meter->options->source.library.file)
		return end_last_live_interval(meter);
	return meter->file_begun ? end_last_file_interval(meter) : 0;
}

static int close_meter(void *ctx, bool failed)
{
	struct meter *meter = ctx;
	int first_err = 0;

	for_each_sink (sink, meter) {
		int err = sink->close ? sink->close(sink->ctx, failed) : 0;

		first_err = first_err ?: err;
	}
	losses_close(&meter->losses);
	tcp_health_free(&meter->tcp);
	tunnel_pairs_free(&meter->pairs);
	name_table_free(meter->names);
	dedup_free(&meter->dedup);
	flow_table_free(&meter->table);
	return first_err;
}

int meter_init(struct meter *meter, const struct meter_options *options, uint32_t capacity,
	       struct consumer *consumer)
{
	bool reads_file = options->source.library.file;
	bool has_owners = meter_needs_owners(options);
	int err;

	*meter = (struct meter){ .options = options,
				 .interval_ns = options->interval_ns ?: NS_PER_SEC };
	*consumer =
		(struct consumer){ .on_packet = reads_file ? take_file_packet : flow_table_packet,
				   .on_sum = flow_table_sum,
				   .ctx = meter,
				   .flags = IPRING_MARK_DECRYPTED | IPRING_TUNNEL_HEADERS,
				   .catches_up = !reads_file,
				   .open = open_meter,
				   .drained = meter_update,
				   .end = end_meter,
				   .close = close_meter,
				   .due_ns = reads_file ? NULL : &meter->due_ns };
	put_init();
	err = flow_table_init(&meter->table, capacity,
			      has_owners ? memory_share(MEMORY_OWNER_TABLE) : 0);
	if (has_owners) {
		consumer->flags |= IPRING_OWNERS;
		consumer->on_packet = reads_file ? take_owned_file_packet : flow_table_owned_packet;
		consumer->on_sum = flow_table_owned_sum;
	}
	meter->dedup.keeps_idle = options->has_screen;
	if (!err && meter_needs_dedup(options)) {
		consumer->flags |= IPRING_PEERS;
		err = dedup_init(&meter->dedup, &meter->table);
	}
	if (!err && options->tcp) {
		/* The kernel's sums have no sequence numbers. */
		consumer->on_sum = NULL;
		consumer->on_packet = reads_file ? follow_file_packet : follow_packet;
		/* The events are rare, so the screen shows all since each row appeared. */
		meter->table.keeps_tcp = options->has_screen;
		err = tcp_health_init(&meter->tcp, &meter->table, memory_share(MEMORY_TCP));
	}
	if (!err && tunnel_flags(&options->source.library)) {
		err = tunnel_pairs_init(&meter->pairs, meter->table.hash.capacity);
		meter->on_plain_packet = consumer->on_packet;
		consumer->on_packet = open_tunnel;
	}
	if (!err && options->lines.names)
		err = add_names(meter, consumer);
	return err;
}

int meter_command(struct meter_options *options, int count, char **words,
		  int (*run)(const struct meter_options *options))
{
	struct source_options *source = &options->source;
	int err = 0;

	if (source->list_interfaces)
		return list_interfaces(source->library.netns);
	source->library.families = source->library.families ?: IPRING_FAMILY_ALL;
	if (source->files.count)
		err = source_take_file(source, &count, &words);
	else
		err = source_choose_interface(source, count, words) ?:
			      source_take_interfaces(source, &count, &words);
	if (!err)
		err = source_take_filter(source, count, words);
	if (!err)
		err = run(options);
	source_free(source);
	return err;
}
