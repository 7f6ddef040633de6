/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* What the analysis of TCP remembers of a connection. */
#include "flow_hash.h"
#include "ipring.h"
#include "macros.h"

/* Sequence numbers wrap. */
static inline bool before(uint32_t a, uint32_t b)
{
	return (int32_t)(a - b) < 0;
}

static inline uint32_t tcp_data_len(const struct ipring_packet *packet)
{
	uint32_t headers = packet->ip_header_len + packet->l4_header_len;

	return packet->len - MIN(headers, packet->len);
}

/*
 * tcp_sequence.c: follows the sequence numbers of one connection, to tell a retransmission from new
 * data, from a segment that was overtaken, and from a copy that the capture made. The packets often
 * prove which it is: the same bytes were seen before, or timestamps and IPv4 ids tell in what order
 * they were sent. The last resort is the guess of "TCP Analysis" in Wireshark's User's Guide, which
 * also has the rules for keep-alives and window probes.
 */

#define TCP_GAPS_MAX	8
#define TCP_RECENT_BITS 12
#define TCP_RECENT_WAYS 4

/* Sequence numbers that were passed over. */
struct tcp_gap {
	uint32_t start, end;
	/* Of the segment after it, or 0. Joined gaps have their first and last. */
	uint32_t first_stamp, last_stamp;
	uint16_t first_id, last_id;
	/* The receiver's first ACK since: its timestamp, or else its time in microseconds; or 0. */
	uint32_t reported;
};

/* What one end has sent. */
struct tcp_sender {
	uint64_t last_ns, next_ns; /* when it last sent, and when next last moved */
	uint32_t next;		   /* the sequence number after the highest that it has sent */
	uint32_t ack;
	uint32_t heard;	  /* what next was when the other end last sent an ACK */
	uint32_t guessed; /* where the latest segment ends that was counted without proof */
	uint16_t last_id, earlier_id; /* of its two latest packets */
	uint16_t window;
	uint16_t mss;	      /* that its SYN announced, or 0 */
	uint16_t segment_len; /* the most data in one wire packet so far */
	uint8_t duplicate_acks;
	uint8_t gap_count;
	bool seen, has_acked;
	bool unreported;   /* a gap has opened since the receiver's last ACK */
	uint8_t overtaken; /* segments that proved to be, since one last proved to be lost */
	bool probed;	   /* its latest packet was a keep-alive */

	/* For tcp_timing.h. */
	bool is_server, is_local;
	bool has_asked; /* it is the client, and its latest data has no answer yet */
	bool is_timed;	/* the segment that ends at timed_end, sent at timed_ns, awaits its ACK */
	uint32_t timed_end;
	uint32_t half_ns; /* from the capture to this end and back, or 0 */
	uint64_t timed_ns;

	struct tcp_gap gaps[TCP_GAPS_MAX]; /* in order */
};

/* The latest packets of the connections that a capture shows twice, until their copies come. */
struct tcp_recent {
	struct tcp_original {
		uint32_t hash, time_us;
	} sets[1 << TCP_RECENT_BITS][TCP_RECENT_WAYS];
};

/*
 * Whether the packet is one that was seen a moment ago, as on a mirror port or a trunk. Once a
 * connection has copies, each of its packets must come here; until then, those that are not next.
 */
bool tcp_is_copy(struct tcp_recent *recent, bool *has_copies, const struct tcp_sender *sender,
		 const struct tcp_sender *peer, const struct ipring_packet *packet);

/*
 * Takes the sender's next packet, and returns how many of its wire packets are retransmissions.
 * round_trip_ns is 0 if it is not known.
 */
uint32_t tcp_follow(struct tcp_sender *sender, struct tcp_sender *peer,
		    const struct ipring_packet *packet, uint64_t round_trip_ns);

/* tcp_connections.c: the state of TCP connections by their key, in bounded memory. */

struct tcp_connection {
	uint64_t syn_ns;       /* of the latest SYN */
	uint64_t handshake_ns; /* 0 until it is known */
	uint32_t syn_seq, syn_ack_seq;
	uint32_t syn_number; /* the latest SYN's position among those that were awaited */
	uint8_t opener;	     /* the direction of the SYN */
	bool has_syn, awaits_answer, awaits_ack;
	bool has_copies; /* the capture has shown a packet twice */
	bool is_reverse; /* only stands for the other direction of the one with swapped ends */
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
