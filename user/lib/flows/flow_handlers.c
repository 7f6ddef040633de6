// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* A packet's path from the capture into the flow table, and the making of that table. */
#include <stdlib.h>

#include "cgroup_memory.h"
#include "error.h"
#include "flow_fields.h"
#include "flows.h"
#include "memory_bound.h"
#include "source.h"

/* A file's packet that is a little late, as between CPUs, counts in the interval at hand. */
#define LATENESS_MAX_NS NS_PER_SEC
/* In the year 2116. A damaged file may claim any time, and sums of times must not overflow. */
#define TIME_MAX_NS (1ULL << 62)
#define KNOWN_FLAGS \
	(IPRING_FLOWS_TCP | IPRING_FLOWS_TOTALS | IPRING_FLOWS_EXPORT | IPRING_FLOWS_RANKING)

_Static_assert(sizeof(struct conversation) == FLOW_ROW_SIZE, "see flow_row_cost()");
_Static_assert(sizeof(struct dedup_entry) == DEDUP_ENTRY_SIZE, "see flow_row_cost()");

static always_inline void keep_up_with_file(struct ipring_flows *flows, uint64_t time_ns)
{
	if (unlikely(time_ns >= flows->due_ns || time_ns + LATENESS_MAX_NS < flows->start_ns))
		move_to_interval_of(flows, time_ns);
}

/* Moves on to the packet's interval. Returns the packet, or a copy with a direction and a sane
 * time. */
static always_inline const struct ipring_packet *
prepare_file_packet(struct ipring_flows *flows, const struct ipring_packet *packet,
		    struct ipring_packet *copy)
{
	if (packet->direction == IPRING_UNDIRECTED || unlikely(packet->time_ns > TIME_MAX_NS)) {
		*copy = *packet;
		copy->direction = packet->direction ?:
						      direction_of_datagram(&flows->fragments, packet,
									    guess_direction(packet));
		copy->time_ns = MIN(packet->time_ns, TIME_MAX_NS);
		packet = copy;
	}
	keep_up_with_file(flows, packet->time_ns);
	return packet;
}

/* The outer ports say nothing of who is the client. Either layer may be a fragment. */
static always_inline enum ipring_direction guess_in_tunnel(struct ipring_flows *flows,
							   const struct ipring_packet *packet,
							   const struct ipring_packet *inner)
{
	enum ipring_direction guess =
		direction_of_datagram(&flows->fragments, inner, guess_direction(inner));

	return direction_of_datagram(&flows->fragments, packet, guess);
}

/* A mirror brings both directions the same way, so that way says nothing. */
static always_inline bool lacks_direction(const struct ipring_packet *packet)
{
	struct ipring_packet first;

	return !packet->direction ||
	       (packet->proto == IPPROTO_GRE && ipring_inner(packet, 0, &first, sizeof(first)) &&
		first.tunnel.type == IPRING_TUNNEL_ERSPAN);
}

/*
 * Gives inner the direction and the tunnel id of its row, and a sane time. Returns the outer
 * packet, or a copy that agrees with inner. guesses is from lacks_direction().
 */
static always_inline const struct ipring_packet *
prepare_tunnelled(struct ipring_flows *flows, const struct ipring_packet *packet, bool guesses,
		  struct ipring_packet *inner, struct ipring_packet *copy)
{
	if (guesses || unlikely(packet->time_ns > TIME_MAX_NS)) {
		*copy = *packet;
		copy->direction = inner->direction =
			guesses ? guess_in_tunnel(flows, packet, inner) : packet->direction;
		copy->time_ns = inner->time_ns = MIN(packet->time_ns, TIME_MAX_NS);
		packet = copy;
	}
	flows->table.wire_tunnel_id = inner->tunnel.id;
	if (inner->tunnel.has_id)
		inner->tunnel.id = tunnel_pairs_id(&flows->pairs, packet, inner);
	return packet;
}

/* Counts the packet in the conversation inside it. Returns false if it is not a tunnel's. */
static __attribute__((noinline)) bool take_tunnelled(struct ipring_flows *flows,
						     const struct ipring_packet *packet)
{
	struct ipring_packet inner, copy;

	if (!innermost_packet(packet, flows->tunnel_flags, &inner))
		return false;
	flows->tcp.guesses_direction = lacks_direction(packet);
	packet = prepare_tunnelled(flows, packet, flows->tcp.guesses_direction, &inner, &copy);
	if (flows->reads_file)
		keep_up_with_file(flows, packet->time_ns);
	if (flows->follows_tcp)
		tcp_health_inner(&flows->tcp, packet, &inner);
	else
		flow_table_count_inner(&flows->table, packet, &inner);
	flows->tcp.guesses_direction = false;
	if (flows->names)
		name_table_take(flows->names, &flows->table, &inner, packet->server_name);
	return true;
}

/* It is no traffic: if it crossed an interface, a hook has seen it there. */
static __attribute__((noinline)) void take_dropped(struct ipring_flows *flows,
						   const struct ipring_packet *packet)
{
	struct ipring_packet inner, copy;
	bool tunnelled;
	struct key key;

	if (!flows->drops) {
		if (!flows->told_of_drops && flows->on_notice)
			flows->on_notice(
				flows->notice_ctx,
				"the input tells of packets that the kernel dropped; --drops would count them");
		flows->told_of_drops = true;
		return;
	}
	tunnelled = flows->tunnel_flags && innermost_packet(packet, flows->tunnel_flags, &inner);
	if (tunnelled)
		packet = prepare_tunnelled(flows, packet, lacks_direction(packet), &inner, &copy);
	if (flows->reads_file)
		packet = prepare_file_packet(flows, packet, &copy);
	key = flow_table_list(&flows->table, packet, tunnelled ? &inner : packet);
	kernel_drops_count(flows->drops, &flows->table, key, packet->drop_reason, packet->segments,
			   (int64_t)packet->time_ns);
}

/* The handler, whatever the options. */
static void take_packet(void *ctx, const struct ipring_packet *packet)
{
	struct ipring_flows *flows = ctx;
	struct ipring_packet copy;

	if (unlikely(packet->drop_reason)) {
		take_dropped(flows, packet);
		return;
	}
	if (flows->tunnel_flags && take_tunnelled(flows, packet))
		return;
	if (flows->reads_file) {
		flows->tcp.guesses_direction = !packet->direction;
		packet = prepare_file_packet(flows, packet, &copy);
	}
	if (flows->follows_tcp)
		tcp_health_packet(&flows->tcp, packet);
	else if (flow_table_has_owners(&flows->table))
		flow_table_owned_packet(flows, packet);
	else
		flow_table_packet(flows, packet);
	if (flows->names)
		name_table_take(flows->names, &flows->table, packet, packet->server_name);
}

static void take_left_out(struct ipring_flows *flows, const struct ipring_packet *packet)
{
	struct ipring_packet inner, copy;
	const bool tunnelled =
		flows->tunnel_flags && innermost_packet(packet, flows->tunnel_flags, &inner);

	if (packet->drop_reason || !is_lookup(tunnelled ? &inner : packet))
		return;
	if (tunnelled) {
		prepare_tunnelled(flows, packet, lacks_direction(packet), &inner, &copy);
	} else {
		inner = *packet;
		inner.time_ns = MIN(packet->time_ns, TIME_MAX_NS);
	}
	name_table_take_lookup(flows->names, &inner);
}

/* Fast paths, which are take_packet() without the tests that their options decide. */
static void take_plain_file_packet(void *ctx, const struct ipring_packet *packet)
{
	struct ipring_flows *flows = ctx;
	struct ipring_packet copy;

	if (unlikely(packet->drop_reason)) {
		take_dropped(flows, packet);
		return;
	}
	if (packet->direction == IPRING_UNDIRECTED && likely(packet->time_ns <= TIME_MAX_NS) &&
	    !(packet->fragment_offset | packet->more_fragments)) {
		keep_up_with_file(flows, packet->time_ns);
		if (flow_table_try_directed(&flows->table, packet, guess_direction(packet)))
			return;
	}
	flow_table_packet(flows, prepare_file_packet(flows, packet, &copy));
}

static void take_tcp_file_packet(void *ctx, const struct ipring_packet *packet)
{
	struct ipring_flows *flows = ctx;
	struct ipring_packet copy;

	flows->tcp.guesses_direction = !packet->direction;
	if (unlikely(packet->drop_reason))
		take_dropped(flows, packet);
	else
		tcp_health_packet(&flows->tcp, prepare_file_packet(flows, packet, &copy));
}

static void take_tcp_live_packet(void *ctx, const struct ipring_packet *packet)
{
	tcp_health_packet(&((struct ipring_flows *)ctx)->tcp, packet);
}

static void pass_notice_on(void *ctx, const char *message)
{
	const struct ipring_flows *flows = ctx;

	flows->on_notice(flows->notice_ctx, message);
}

static void set_handlers(struct ipring_flows *flows, struct ipring_options *capture)
{
	bool has_owners = flow_table_has_owners(&flows->table);

	capture->on_incoming = capture->on_outgoing = capture->on_undirected = NULL;
	if (flows->tunnel_flags || flows->names || flows->drops ||
	    (flows->reads_file && has_owners))
		capture->on_packet = take_packet;
	else if (flows->follows_tcp)
		capture->on_packet =
			flows->reads_file ? take_tcp_file_packet : take_tcp_live_packet;
	else if (flows->reads_file)
		capture->on_packet = take_plain_file_packet;
	else
		capture->on_packet = has_owners ? flow_table_owned_packet : flow_table_packet;
	/* The kernel's sums have no sequence numbers. */
	if (flows->follows_tcp)
		capture->on_sum = NULL;
	else
		capture->on_sum = has_owners ? flow_table_owned_sum : flow_table_sum;
	flows->on_notice = capture->on_notice;
	flows->notice_ctx = capture->ctx;
	capture->on_notice = capture->on_notice ? pass_notice_on : NULL;
	capture->ctx = flows;
}

static int divide_memory(const struct ipring_flows_options *options, struct ipring_options *capture,
			 struct memory_plan *plan, struct ipring_error *error)
{
	int err;

	memory_plan_flows(plan, options, capture);
	if (options->memory)
		return memory_divide(plan, options->memory, MEMORY_UNBOUNDED, error);
	memory_plan_capture(plan, capture);
	err = memory_divide(plan, capture->memory ?: MEMORY_UNBOUNDED,
			    capture->memory ? MEMORY_UNBOUNDED : cgroup_memory_room("/proc"),
			    error);
	if (!err)
		memory_configure_capture(plan, capture);
	return err;
}

static int make_tables(struct ipring_flows *flows, const struct ipring_options *capture,
		       const struct memory_need *parts)
{
	const struct ipring_flows_options *options = &flows->options;
	uint32_t rows = memory_fit(parts[MEMORY_FLOWS].share, flow_row_cost(options, capture),
				   flow_rows_max(options));
	int err = flow_table_init(&flows->table, rows, parts[MEMORY_OWNER_TABLE].share);

	flows->tells_of_overflow = rows < flow_rows_max(options);
	flows->dedup.keeps_idle = keeps_totals(flows);
	flows->table.keeps_tcp = flows->follows_tcp && keeps_totals(flows);
	if (!err && flows_need_dedup(options, capture))
		err = dedup_init(&flows->dedup, &flows->table);
	if (!err && flows->follows_tcp)
		err = tcp_health_init(&flows->tcp, &flows->table, parts[MEMORY_TCP].share);
	if (!err && flows->tunnel_flags)
		err = tunnel_pairs_init(&flows->pairs, rows);
	if (!err && options->flags & IPRING_FLOWS_EXPORT)
		err = flow_hash_init(&flows->table.splits, rows);
	if (!err && capture->flags & (IPRING_DROPS | IPRING_ONLY_DROPS)) {
		flows->drops = kernel_drops_new(rows, keeps_totals(flows));
		err = flows->drops ? 0 : -ENOMEM;
	}
	if (!err && capture->flags & IPRING_NAMES) {
		flows->names = name_table_new(parts[MEMORY_NAME_TABLE].share,
					      !flows->reads_file && flows->sees_outgoing &&
						      capture->directions != IPRING_WANT_OUT);
		flows->take_left_out = take_left_out;
		err = flows->names ? 0 : -ENOMEM;
	}
	return err;
}

static int check_options(const struct ipring_flows_options *options,
			 const struct ipring_options *capture, struct ipring_error *error)
{
	if (options->size < sizeof(*options) || capture->size < sizeof(*capture))
		return fail(error, -EINVAL, "the size of each options struct must be its sizeof");
	for (size_t at = sizeof(*options); at < options->size; at++)
		if (((const uint8_t *)options)[at])
			return fail(error, -EINVAL, "the options need a newer libipring");
	if (!options->on_interval)
		return fail(error, -EINVAL, "a flow table needs on_interval");
	if (options->interval_ns > TIME_MAX_NS)
		return fail(error, -EINVAL, "the interval is too long");
	if (options->group > IPRING_GROUP_ENDS)
		return fail(error, -EINVAL, "unknown group %u", options->group);
	if (options->flags & ~KNOWN_FLAGS)
		return fail(error, -EINVAL, "unknown flags %#x", options->flags & ~KNOWN_FLAGS);
	return 0;
}

static int configure(struct ipring_flows *flows, struct ipring_options *capture,
		     struct ipring_error *error)
{
	struct memory_plan plan = { 0 };
	int err;

	capture->families = capture->families ?: IPRING_FAMILY_ALL;
	capture->flags |= IPRING_MARK_DECRYPTED | IPRING_TUNNEL_HEADERS;
	if (groups_by_owner(flows->options.group) || wants_owners(capture))
		capture->flags |= IPRING_OWNERS;
	if (flows->options.group == IPRING_GROUP_NAME)
		capture->flags |= IPRING_NAMES;
	if (capture->flags & IPRING_NAMES)
		capture->flags |= IPRING_DNS | FLAG_LOOKUPS;
	flows->options.interval_ns = flows->options.interval_ns ?: NS_PER_SEC;
	flows->interval.length_ns = flows->options.interval_ns;
	flows->reads_file = capture->file;
	flows->follows_tcp = flows->options.flags & IPRING_FLOWS_TCP;
	flows->tunnel_flags = capture->flags & (IPRING_TUNNELS | IPRING_UDP_IS_VXLAN);
	flows->sees_outgoing = !capture->directions || capture->directions & IPRING_WANT_OUT;
	flows->counts_all_offered = !capture->filter && capture->families == IPRING_FAMILY_ALL;
	err = divide_memory(&flows->options, capture, &plan, error);
	if (err)
		return err;
	if (capture->netns && !(capture->flags & IPRING_STAY_IN_NETNS)) {
		flows->netns = strdup(capture->netns);
		err = flows->netns ? 0 : -ENOMEM;
	}
	err = err ?: make_tables(flows, capture, plan.parts);
	if (err)
		return fail_system(error, err, "cannot make the flow table");
	if (has_dedup_table(flows))
		capture->flags |= IPRING_PEERS;
	set_handlers(flows, capture);
	return 0;
}

int ipring_flows_open(const struct ipring_flows_options *options, struct ipring_options *capture,
		      struct ipring_flows **opened, struct ipring_error *error)
{
	struct ipring_error unheard;
	struct ipring_options changed;
	struct ipring_flows *flows;
	int err = check_options(options, capture, error);

	*opened = NULL;
	if (err)
		return err;
	flows = calloc(1, sizeof(*flows));
	if (!flows)
		return fail(error, -ENOMEM, "out of memory");
	flows->options = *options;
	flows->copy_finder.routes = -1;
	changed = *capture;
	err = configure(flows, &changed, error ?: &unheard);
	if (err) {
		ipring_flows_close(flows);
		return err;
	}
	*capture = changed;
	*opened = flows;
	return 0;
}

void ipring_flows_close(struct ipring_flows *flows)
{
	if (!flows)
		return;
	free_queries(flows);
	copy_finder_close(&flows->copy_finder);
	losses_close(&flows->losses);
	tcp_health_free(&flows->tcp);
	tunnel_pairs_free(&flows->pairs);
	name_table_free(flows->names);
	kernel_drops_free(flows->drops);
	dedup_free(&flows->dedup);
	flow_table_free(&flows->table);
	free(flows->netns);
	free(flows);
}
