/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The state of TCP connections by their key, in bounded memory. */
#include "flow_hash.h"
#include "tcp_sequence.h"

struct tcp_connection {
	uint64_t syn_ns;       /* of the latest SYN */
	uint64_t handshake_ns; /* 0 until it is known */
	uint32_t syn_seq, syn_ack_seq;
	uint32_t syn_number; /* the latest SYN's position among those that were awaited */
	uint8_t opener;	     /* the direction of the SYN */
	bool has_syn, awaits_answer, awaits_ack;
	bool has_copies; /* the capture has shown a packet twice */
	bool is_reverse; /* it only stands for the other direction of the one with its ends swapped
			  */
	struct tcp_sender ends[2]; /* by the direction that they send */
};

/* A connection that sends moves to the young generation. When that is full, the old one goes. */
struct tcp_connections {
	struct tcp_generation {
		struct flow_hash keys;
		struct tcp_connection *states; /* in the order of the keys */
	} young, old;
};

/*
 * A connection is remembered while fewer than capacity others have sent since it did.
 * tcp_connections_free() is due even if this fails.
 */
int tcp_connections_init(struct tcp_connections *connections, uint32_t capacity);
void tcp_connections_free(struct tcp_connections *connections);

/* NULL if the generation does not have it. */
static always_inline struct tcp_connection *
tcp_connection_in(const struct tcp_generation *generation, const struct key *key)
{
	uint32_t position = *flow_hash_bucket(&generation->keys, key);

	return position ? &generation->states[position - 1] : NULL;
}

static inline bool tcp_connections_full(const struct tcp_connections *connections)
{
	return connections->young.keys.count == connections->young.keys.capacity;
}

/* Forgets the old generation, to make room. */
void tcp_connections_age(struct tcp_connections *connections);

/* For a key that the young generation lacks, and has room for. */
struct tcp_connection *tcp_connections_add(struct tcp_connections *connections, struct key key);
