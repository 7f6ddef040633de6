/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* What --tcp counts. It lies beside the rows, so that a row is no larger without it. */
#include <netinet/in.h>

#include "key.h"

struct tcp_counts {
	uint64_t retransmits[2];
	uint64_t resets, zero_windows, unanswered;
	uint64_t handshakes, handshakes_ns;
};

static inline void tcp_counts_add(struct tcp_counts *sum, const struct tcp_counts *part)
{
	for (size_t dir = 0; dir < ARRAY_SIZE(sum->retransmits); dir++)
		sum->retransmits[dir] += part->retransmits[dir];
	sum->resets += part->resets;
	sum->zero_windows += part->zero_windows;
	sum->unanswered += part->unanswered;
	sum->handshakes += part->handshakes;
	sum->handshakes_ns += part->handshakes_ns;
}

/* The mean. Call it only if there was a handshake. */
static inline uint64_t tcp_handshake_us(const struct tcp_counts *counts)
{
	return (counts->handshakes_ns / counts->handshakes + 500) / 1000;
}

/* Whether the row is TCP's, or a sum of several protocols. */
static inline bool may_be_tcp(const struct key *key)
{
	return key->proto == IPPROTO_TCP ||
	       (!key->proto && !(key->parts & (KEY_LOCAL | KEY_ETHERTYPE | KEY_MAC)));
}
