/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * Times a connection's round trips and its server's answers. The capture may lie anywhere on the
 * path, so a round trip has two halves: from the capture to each end and back. A half is the time
 * from a segment to its ACK, and one segment is timed at once in each direction.
 *
 * All of these take a packet before tcp_follow() does.
 */
#include "tcp.h"

/* For a sender's first packet: finds out whether it is the server, and whether it is this host. */
void tcp_time_begin(struct tcp_sender *sender, const struct tcp_sender *peer,
		    const struct ipring_packet *packet, bool has_true_direction);

/* For a packet that acknowledges the peer's timed segment. */
void tcp_time_ack(struct tcp_sender *sender, struct tcp_sender *peer,
		  const struct ipring_packet *packet, struct ipring_tcp_counts *counts);

/* For the first data after the client's request. */
void tcp_time_answer(const struct tcp_sender *server, struct tcp_sender *client,
		     const struct ipring_packet *packet, struct ipring_tcp_counts *counts);

static inline bool tcp_acks_timed(const struct tcp_sender *peer, const struct ipring_packet *packet)
{
	return peer->is_timed && !before(packet->tcp.ack, peer->timed_end) &&
	       packet->tcp.flags & IPRING_TCP_ACK;
}

/* For a packet that takes len sequence numbers, as data or as a SYN. */
static always_inline void tcp_time_segment(struct tcp_sender *sender, const struct tcp_sender *peer,
					   const struct ipring_packet *packet, uint32_t len)
{
	/*
	 * Karn's rule: an ACK or an answer may be to either sending of a repeated segment. A lone
	 * byte may be a keep-alive if it comes first, and is a probe if the window is closed.
	 */
	if (unlikely(sender->seen ? packet->tcp.seq != sender->next ||
					    (len == 1 && peer->seen && !peer->window) :
				    len == 1 && !(packet->tcp.flags & IPRING_TCP_SYN))) {
		sender->is_timed = sender->has_asked = false;
		return;
	}
	if (!sender->is_timed && !peer->is_local) {
		sender->is_timed = true;
		sender->timed_end = packet->tcp.seq + len;
		sender->timed_ns = packet->time_ns;
	}
	/* What the client sends while an answer is on its way does not wait for that answer. */
	if (!sender->is_server)
		sender->has_asked = !(packet->tcp.flags & IPRING_TCP_SYN) &&
				    (!peer->seen || packet->tcp.ack == peer->next);
}
