// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "tcp.h"

#include <stdlib.h>

#include "run/messages.h"

/* Longer than the first timeout of any sender, which would have sent the SYN again by then. */
#define ANSWER_WAIT_NS (3 * NS_PER_SEC)
#define SYNS_MAX       TCP_GENERATION_MAX

struct tcp_syn {
	struct key key; /* with the owner, which a connection's key lacks */
	uint64_t time_ns;
};

int tcp_health_init(struct tcp_health *health, struct tally *tally)
{
	health->tally = tally;
	health->syns = calloc(SYNS_MAX, sizeof(*health->syns));
	if (!health->syns)
		return out_of_memory();
	return tcp_connections_init(&health->connections) ?:
		       tcp_table_init(&health->recent, tally->table.capacity + INTERFACES_MAX);
}

void tcp_health_free(struct tcp_health *health)
{
	tcp_connections_free(&health->connections);
	tcp_table_free(&health->recent);
	free(health->syns);
}

/* Whether the connection still waits for an answer to this very SYN. If so, it is returned. */
static struct tcp_connection *waiting_on(const struct tcp_health *health, uint32_t number)
{
	struct key key = health->syns[number % SYNS_MAX].key;
	struct tcp_connection *state;

	key_drop_owner(&key);
	state = tcp_connection_in(&health->connections.young, &key) ?:
			tcp_connection_in(&health->connections.old, &key);
	return state && state->awaits_answer && state->syn_number == number ? state : NULL;
}

static void give_up_first_syn(struct tcp_health *health, int64_t now_ns)
{
	struct tcp_connection *state = waiting_on(health, health->first_syn);
	const struct tcp_syn *syn = &health->syns[health->first_syn % SYNS_MAX];

	if (health->first_young_syn == health->first_syn++)
		health->first_young_syn++;
	if (!state)
		return;
	state->awaits_answer = false;
	tcp_table_add(&health->recent, tally_touch(health->tally, syn->key, now_ns)->key,
		      &(struct tcp_counts){ .unanswered = 1 });
}

void tcp_health_keep_owners(const struct tcp_health *health, struct roster *roster)
{
	for (uint32_t number = health->first_syn; number != health->next_syn; number++)
		roster_keep(roster, &health->syns[number % SYNS_MAX].key);
}

static bool is_overdue(uint64_t syn_ns, uint64_t now_ns)
{
	return now_ns > syn_ns && now_ns - syn_ns > ANSWER_WAIT_NS;
}

void tcp_health_settle(struct tcp_health *health, int64_t now_ns, bool all)
{
	while (health->first_syn != health->next_syn &&
	       (all || is_overdue(health->syns[health->first_syn % SYNS_MAX].time_ns, now_ns) ||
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

static int way_of(const struct ipring_packet *packet)
{
	return packet->direction == IPRING_OUT;
}

static void take_syn(struct tcp_health *health, struct tcp_connection *state, const struct key *key,
		     const struct ipring_packet *packet, struct tcp_counts *counts)
{
	int way = way_of(packet);
	bool same = state->has_syn && state->opener == way && state->syn_seq == packet->tcp.seq;

	if (health->next_syn - health->first_syn == SYNS_MAX)
		give_up_first_syn(health, (int64_t)packet->time_ns);
	/* When both ends open at once, the second SYN belongs to the same connection. */
	if (state->awaits_answer && state->opener != way && !state->ends[way].seen)
		return;
	counts->unanswered = state->awaits_answer;
	if (!same)
		*state = (struct tcp_connection){ .has_syn = true,
						  .opener = way,
						  .syn_seq = packet->tcp.seq };
	state->syn_ns = packet->time_ns;
	state->syn_number = health->next_syn;
	state->awaits_answer = true;
	state->awaits_ack = !state->handshake_ns;
	health->syns[health->next_syn++ % SYNS_MAX] = (struct tcp_syn){ *key, packet->time_ns };
}

/* A SYN-ACK that is not the one before begins a connection too, whether its SYN was seen or not. */
static void take_syn_ack(struct tcp_connection *state, const struct ipring_packet *packet)
{
	int way = way_of(packet);

	if (!state->ends[way].seen || state->syn_ack_seq == packet->tcp.seq)
		return;
	state->ends[way] = (struct tcp_sender){ 0 };
	if (state->has_syn && packet->tcp.ack == state->syn_seq + 1)
		state->ends[!way].has_acked = false;
	else
		state->ends[!way] = (struct tcp_sender){ 0 };
}

/* The opener's own ACK proves an answer too, which may have come by another interface. */
static void follow_handshake(struct tcp_connection *state, const struct ipring_packet *packet,
			     struct tcp_counts *counts)
{
	uint8_t flags = packet->tcp.flags & (IPRING_TCP_SYN | IPRING_TCP_ACK | IPRING_TCP_RST);
	bool by_opener = way_of(packet) == state->opener;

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

/* For a packet that may be more than plain data or an ACK. Its row's key may be "other". */
static __attribute__((noinline)) void take_event(struct tcp_health *health,
						 struct tcp_connection *state, struct key row,
						 const struct ipring_packet *packet)
{
	uint8_t flags = packet->tcp.flags & (IPRING_TCP_SYN | IPRING_TCP_ACK);
	struct tcp_counts counts = { .resets = !!(packet->tcp.flags & IPRING_TCP_RST),
				     .zero_windows =
					     is_zero_window(packet) ? packet->segments : 0 };
	struct key key = row.parts & KEY_OTHER ? ownerless_key(packet, row.interface) : row;

	if (flags == IPRING_TCP_SYN)
		take_syn(health, state, &key, packet, &counts);
	else
		follow_handshake(state, packet, &counts);
	if (flags == (IPRING_TCP_SYN | IPRING_TCP_ACK)) {
		take_syn_ack(state, packet);
		state->syn_ack_seq = packet->tcp.seq;
	}
	if (counts.resets || counts.zero_windows || counts.unanswered || counts.handshakes)
		tcp_table_add(&health->recent, row, &counts);
}

static always_inline void follow(struct tcp_health *health, const struct conversation *counted,
				 const struct ipring_packet *packet)
{
	int way = way_of(packet);
	struct tcp_connection *state;
	uint32_t retransmits;
	struct key row, key;

	if (!counted || !(packet->has & IPRING_HAS_TCP))
		return;
	/* A copy, since giving up a SYN can move the rows. */
	row = counted->key;
	key = likely(!(row.parts & KEY_OTHER)) ? row : ownerless_key(packet, row.interface);
	/* A connection goes on when it passes to another process. */
	key_drop_owner(&key);
	state = tcp_connection_in(&health->connections.young, &key);
	if (unlikely(!state))
		state = add_connection(health, key, (int64_t)packet->time_ns);
	if (unlikely(packet->tcp.flags & (IPRING_TCP_SYN | IPRING_TCP_RST) || !packet->tcp.window ||
		     state->awaits_answer || state->awaits_ack))
		take_event(health, state, row, packet);
	retransmits =
		tcp_follow(&state->ends[way], &state->ends[!way], packet, state->handshake_ns);
	if (unlikely(retransmits)) {
		struct tcp_counts counts = { 0 };

		counts.retransmits[way] = retransmits;
		tcp_table_add(&health->recent, row, &counts);
	}
}

void tcp_health_packet(struct tcp_health *health, const struct ipring_packet *packet)
{
	follow(health, tally_count(health->tally, packet), packet);
}

void tcp_health_inner(struct tcp_health *health, const struct ipring_packet *packet,
		      const struct ipring_packet *inner)
{
	follow(health, tally_count_inner(health->tally, packet, inner), inner);
}
