/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * Follows the sequence numbers of one connection, to tell a retransmission from new data and from
 * a segment that was overtaken. The packets often prove which it is: the same bytes were seen
 * before, or timestamps tell in what order they were sent. Otherwise the guess is that of "TCP
 * Analysis" in Wireshark's User's Guide, as are the rules for keep-alives and window probes.
 */
#include "cli.h"

#define TCP_GAPS_MAX 8

/* Sequence numbers that were passed over. */
struct tcp_gap {
	uint32_t start, end;
	/* The timestamp of the segment after it, or 0. Joined gaps have their first and last. */
	uint32_t first_stamp, last_stamp;
};

/* What one end has sent. */
struct tcp_sender {
	uint64_t last_ns, next_ns; /* when it last sent, and when next last moved */
	uint32_t next;		   /* the sequence number after the highest that it has sent */
	uint32_t ack;
	uint16_t window;
	uint16_t segment_len; /* the most data in one wire packet so far */
	uint8_t duplicate_acks;
	uint8_t gap_count;
	bool seen, has_acked;
	bool probed;			   /* its latest packet was a keep-alive */
	struct tcp_gap gaps[TCP_GAPS_MAX]; /* in order */
};

/*
 * Takes the sender's next packet, and returns how many of its wire packets are retransmissions.
 * round_trip_ns is 0 if it is not known.
 */
uint32_t tcp_follow(struct tcp_sender *sender, struct tcp_sender *peer,
		    const struct ipring_packet *packet, uint64_t round_trip_ns);
