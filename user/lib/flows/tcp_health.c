// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "tcp_health.h"

#include <stdlib.h>

#include "memory_bound.h"
#include "tcp_timing.h"

/* Longer than the first timeout of any sender, which would have sent the SYN again by then. */
#define ANSWER_WAIT_NS	(3 * NS_PER_SEC)
#define CONNECTIONS_MAX (1u << 17)

struct tcp_syn {
	struct key key; /* with the owner, which a connection's key lacks */
	uint64_t time_ns;
};

int tcp_health_init(struct tcp_health *health, struct flow_table *table, size_t memory)
{
	size_t each = 2 * (HASH_ROW_COST + sizeof(struct tcp_connection)) + sizeof(struct tcp_syn);
	uint32_t capacity =
		memory_fit(memory - MIN(memory, sizeof(*health->recent)), each, CONNECTIONS_MAX);

	health->table = table;
	health->syn_capacity = 1U << (31 - __builtin_clz(capacity));
	health->syns = calloc(health->syn_capacity, sizeof(*health->syns));
	health->recent = calloc(1, sizeof(*health->recent));
	if (!health->syns || !health->recent)
		return -ENOMEM;
	return tcp_connections_init(&health->connections, capacity) ?:
		       flow_hash_init_tcp(&table->hash);
}

void tcp_health_free(struct tcp_health *health)
{
	tcp_connections_free(&health->connections);
	free(health->syns);
	free(health->recent);
}

static struct tcp_syn *syn_at(const struct tcp_health *health, uint32_t number)
{
	return &health->syns[number & (health->syn_capacity - 1)];
}

static struct tcp_connection *find_connection(const struct tcp_health *health,
					      const struct key *key)
{
	return tcp_connection_in(&health->connections.young, key) ?:
		       tcp_connection_in(&health->connections.old, key);
}

/* Whether the connection still waits for an answer to this very SYN. If so, it is returned. */
static struct tcp_connection *waiting_on(const struct tcp_health *health, uint32_t number)
{
	struct key key = syn_at(health, number)->key;
	struct tcp_connection *state;

	key_drop_owner(&key);
	state = find_connection(health, &key);
	return state && state->awaits_answer && state->syn_number == number ? state : NULL;
}

static void give_up_syn(struct tcp_health *health, uint32_t number, int64_t now_ns)
{
	struct tcp_connection *state = waiting_on(health, number);
	const struct conversation *row;

	if (!state)
		return;
	state->awaits_answer = false;
	row = flow_table_touch(health->table, syn_at(health, number)->key, now_ns);
	flow_table_tcp(health->table, row)->unanswered++;
}

static void give_up_first_syn(struct tcp_health *health, int64_t now_ns)
{
	give_up_syn(health, health->first_syn, now_ns);
	if (health->first_young_syn == health->first_syn++)
		health->first_young_syn++;
}

void tcp_health_keep_owners(const struct tcp_health *health, struct owner_table *owners)
{
	for (uint32_t number = health->first_syn; number != health->next_syn; number++)
		owner_table_keep(owners, &syn_at(health, number)->key);
}

static bool is_overdue(uint64_t syn_ns, uint64_t now_ns)
{
	return now_ns > syn_ns && now_ns - syn_ns > ANSWER_WAIT_NS;
}

void tcp_health_settle(struct tcp_health *health, int64_t now_ns, bool all)
{
	const struct flow_table *table = health->table;

	/* From the next interval on, a gone interface's number may be another's. */
	for (uint32_t number = health->first_syn; table->any_gone && number != health->next_syn;
	     number++)
		if (table->interfaces[syn_at(health, number)->key.interface].gone)
			give_up_syn(health, number, now_ns);
	while (health->first_syn != health->next_syn &&
	       (all || is_overdue(syn_at(health, health->first_syn)->time_ns, now_ns) ||
		!waiting_on(health, health->first_syn)))
		give_up_first_syn(health, now_ns);
}

static __attribute__((noinline)) struct tcp_connection *
add_connection(struct tcp_health *health, struct key key, int64_t now_ns)
{
	if (tcp_connections_full(&health->connections)) {
		while (health->first_syn != health->first_young_syn)
			give_up_first_syn(health, now_ns);
		health->first_young_syn = health->next_syn;
		tcp_connections_age(&health->connections);
	}
	return tcp_connections_add(&health->connections, key);
}

static int dir_of(const struct ipring_packet *packet)
{
	return packet->direction == IPRING_OUT;
}

static void take_syn(struct tcp_health *health, struct tcp_connection *state, const struct key *key,
		     const struct ipring_packet *packet, struct ipring_tcp_counts *counts)
{
	int dir = dir_of(packet);
	bool same = state->has_syn && state->opener == dir && state->syn_seq == packet->tcp.seq;

	if (health->next_syn - health->first_syn == health->syn_capacity)
		give_up_first_syn(health, (int64_t)packet->time_ns);
	/* When both ends open at once, the second SYN belongs to the same connection. */
	if (state->awaits_answer && state->opener != dir && !state->ends[dir].seen)
		return;
	counts->unanswered = state->awaits_answer;
	if (!same)
		*state = (struct tcp_connection){ .has_syn = true,
						  .opener = dir,
						  .syn_seq = packet->tcp.seq };
	state->syn_ns = packet->time_ns;
	state->syn_number = health->next_syn;
	state->awaits_answer = true;
	state->awaits_ack = !state->handshake_ns;
	*syn_at(health, health->next_syn++) = (struct tcp_syn){ *key, packet->time_ns };
}

/* A SYN-ACK that is not the one before begins a connection too, whether its SYN was seen or not. */
static void take_syn_ack(struct tcp_connection *state, const struct ipring_packet *packet)
{
	int dir = dir_of(packet);

	if (!state->ends[dir].seen || state->syn_ack_seq == packet->tcp.seq)
		return;
	state->ends[dir] = (struct tcp_sender){ 0 };
	if (state->has_syn && packet->tcp.ack == state->syn_seq + 1)
		state->ends[!dir].has_acked = false;
	else
		state->ends[!dir] = (struct tcp_sender){ 0 };
}

/* The opener's own ACK proves an answer too, which may have come by another interface. */
static void follow_handshake(struct tcp_connection *state, const struct ipring_packet *packet,
			     struct ipring_tcp_counts *counts)
{
	uint8_t flags = packet->tcp.flags & (IPRING_TCP_SYN | IPRING_TCP_ACK | IPRING_TCP_RST);
	bool by_opener = dir_of(packet) == state->opener;

	if (state->awaits_answer && (!by_opener || flags & IPRING_TCP_ACK)) {
		counts->unanswered = is_overdue(state->syn_ns, packet->time_ns);
		state->awaits_answer = false;
	}
	if (state->awaits_ack && by_opener && flags == IPRING_TCP_ACK) {
		counts->handshakes = 1;
		counts->handshakes_ns = packet->time_ns - MIN(state->syn_ns, packet->time_ns);
		state->handshake_ns = counts->handshakes_ns ?: 1;
		state->awaits_ack = false;
	}
}

static bool is_zero_window(const struct ipring_packet *packet)
{
	return !packet->tcp.window &&
	       !(packet->tcp.flags & (IPRING_TCP_SYN | IPRING_TCP_FIN | IPRING_TCP_RST));
}

static struct key ownerless_key(const struct ipring_packet *packet, uint16_t interface)
{
	struct key key = key_of_ip(packet, interface);

	if (packet->tunnel.type)
		key_set_tunnel(&key, packet);
	return key;
}

/* Giving up a SYN can move the rows, but not their positions among the active ones. */
static struct ipring_tcp_counts *counts_of(const struct tcp_health *health, uint32_t active)
{
	return flow_table_tcp(health->table, health->table->active[active]);
}

/* For a packet that may be more than plain data or an ACK. Its row may be "other". */
static __attribute__((noinline)) void take_event(struct tcp_health *health,
						 struct tcp_connection *state, uint32_t active,
						 const struct ipring_packet *packet)
{
	struct key row = health->table->active[active]->key;
	uint8_t flags = packet->tcp.flags & (IPRING_TCP_SYN | IPRING_TCP_ACK);
	struct ipring_tcp_counts counts = { .resets = !!(packet->tcp.flags & IPRING_TCP_RST),
					    .zero_windows =
						    is_zero_window(packet) ? packet->segments : 0 };
	struct key key = row.parts & IPRING_KEY_OTHER ? ownerless_key(packet, row.interface) : row;

	if (flags == IPRING_TCP_SYN)
		take_syn(health, state, &key, packet, &counts);
	else
		follow_handshake(state, packet, &counts);
	if (flags == (IPRING_TCP_SYN | IPRING_TCP_ACK)) {
		take_syn_ack(state, packet);
		state->syn_ack_seq = packet->tcp.seq;
	}
	tcp_counts_add(counts_of(health, active), &counts);
}

static always_inline void take_times(const struct tcp_health *health, struct tcp_sender *sender,
				     struct tcp_sender *peer, uint32_t active,
				     const struct ipring_packet *packet)
{
	uint32_t len = tcp_data_len(packet);

	if (tcp_acks_timed(peer, packet))
		tcp_time_ack(sender, peer, packet, counts_of(health, active));
	if (len && peer->has_asked)
		tcp_time_answer(sender, peer, packet, counts_of(health, active));
	if (len || unlikely(packet->tcp.flags & IPRING_TCP_SYN))
		tcp_time_segment(sender, peer, packet, len ?: 1);
}

/* Returns how many retransmissions the packet is. is_turned says that its direction was swapped. */
static always_inline uint32_t follow_connection(struct tcp_health *health,
						struct tcp_connection *state, uint32_t active,
						const struct ipring_packet *packet, bool is_turned)
{
	struct tcp_sender *sender = &state->ends[dir_of(packet)],
			  *peer = &state->ends[!dir_of(packet)];

	if (unlikely(state->has_copies || (packet->tcp.seq != sender->next && sender->seen)) &&
	    tcp_is_copy(health->recent, &state->has_copies, sender, peer, packet))
		return 0;
	if (unlikely(packet->tcp.flags & (IPRING_TCP_SYN | IPRING_TCP_RST) || !packet->tcp.window ||
		     state->awaits_answer || state->awaits_ack))
		take_event(health, state, active, packet);
	if (unlikely(!sender->seen))
		tcp_time_begin(sender, peer, packet, !is_turned && !health->guesses_direction);
	take_times(health, sender, peer, active, packet);
	return tcp_follow(sender, peer, packet, state->handshake_ns);
}

static bool is_syn(const struct ipring_packet *packet)
{
	return (packet->tcp.flags & (IPRING_TCP_SYN | IPRING_TCP_ACK)) == IPRING_TCP_SYN;
}

/*
 * For a key that is not among the young connections, or only as a reverse one. On loopback and on a
 * mirror port an answer comes in as its request did, and so has another key. It joins the request's
 * connection as the other direction.
 */
static __attribute__((noinline)) uint32_t follow_other(struct tcp_health *health,
						       struct tcp_connection *state, struct key key,
						       uint32_t active,
						       const struct ipring_packet *packet)
{
	struct key swapped = with_ends_swapped(key);
	int64_t now_ns = (int64_t)packet->time_ns;
	int dir = dir_of(packet);
	struct ipring_packet answer;

	state = state ?: add_connection(health, key, now_ns);
	if (is_syn(packet)) {
		state->is_reverse = false;
	} else if (!state->is_reverse && !state->ends[IN].seen && !state->ends[OUT].seen) {
		const struct tcp_connection *request = find_connection(health, &swapped);

		state->is_reverse = request && request->ends[dir].seen && !request->ends[!dir].seen;
	}
	if (!state->is_reverse)
		return follow_connection(health, state, active, packet, false);
	answer = *packet;
	answer.direction = dir == OUT ? IPRING_IN : IPRING_OUT;
	state = tcp_connection_in(&health->connections.young, &swapped) ?:
			add_connection(health, swapped, now_ns);
	return follow_connection(health, state, active, &answer, true);
}

static always_inline void follow(struct tcp_health *health, const struct conversation *counted,
				 const struct ipring_packet *packet)
{
	struct tcp_connection *state;
	uint32_t retransmits, active;
	struct key key;

	if (!counted || !(packet->has & IPRING_HAS_TCP))
		return;
	active = counted->active - 1;
	key = counted->key;
	if (unlikely(key.parts & IPRING_KEY_OTHER))
		key = ownerless_key(packet, key.interface);
	/* Without the owner, so that sequence numbers carry on when another process takes the
	 * socket. */
	key_drop_owner(&key);
	state = tcp_connection_in(&health->connections.young, &key);
	if (likely(state && !state->is_reverse))
		retransmits = follow_connection(health, state, active, packet, false);
	else
		retransmits = follow_other(health, state, key, active, packet);
	if (unlikely(retransmits))
		counts_of(health, active)->retransmits[dir_of(packet)] += retransmits;
}

void tcp_health_packet(struct tcp_health *health, const struct ipring_packet *packet)
{
	follow(health, flow_table_count(health->table, packet), packet);
}

void tcp_health_inner(struct tcp_health *health, const struct ipring_packet *packet,
		      const struct ipring_packet *inner)
{
	follow(health, flow_table_count_inner(health->table, packet, inner), inner);
}
