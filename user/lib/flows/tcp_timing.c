// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "tcp_timing.h"

#include <sys/param.h>

/* A delayed ACK's timer is 40 ms on Linux, and up to 200 ms elsewhere. These allow for ticks. */
#define ACK_DELAY_MIN_NS   (30 * NS_PER_MS)
#define ACK_DELAY_LINUX_NS (50 * NS_PER_MS)
#define ACK_DELAY_MAX_NS   (220 * NS_PER_MS)
/* After longer, the capture has probably missed the first ACK. */
#define HALF_MAX_NS (4 * NS_PER_SEC)
/* A shorter time may be a host's alone, and is too short to mislead. */
#define BRIEF_NS NS_PER_MS

/* The data in a full segment, from a tunnel's to a jumbo frame's. */
#define FULL_SEGMENT_MIN 1200
#define FULL_SEGMENT_MAX 9000

#define EPHEMERAL_PORT_MIN 32768
#define NFS_PORT	   2049

static bool is_server_port(uint16_t port, uint16_t other)
{
	/* NFS's clients use ports below 1024. */
	if (port == NFS_PORT || other == NFS_PORT)
		return port == NFS_PORT;
	/* Linux gives even ports to connect(), and odd ones to bind(). */
	if (MIN(port, other) >= EPHEMERAL_PORT_MIN && (port ^ other) & 1)
		return port & 1;
	return port < other;
}

void tcp_time_begin(struct tcp_sender *sender, const struct tcp_sender *peer,
		    const struct ipring_packet *packet, bool has_true_direction)
{
	if (packet->tcp.flags & IPRING_TCP_SYN)
		sender->is_server = packet->tcp.flags & IPRING_TCP_ACK;
	else if (peer->seen)
		sender->is_server = !peer->is_server;
	else
		sender->is_server = is_server_port(packet->sport, packet->dport);
	/* What this host forwards has lost a hop. */
	sender->is_local = has_true_direction && packet->direction == IPRING_OUT &&
			   (packet->ttl == 64 || packet->ttl == 128 || packet->ttl == 255);
}

/* Whether the receiver cannot have held this ACK back. */
static bool is_prompt(const struct tcp_sender *sender, const struct tcp_sender *peer,
		      const struct ipring_packet *ack, uint64_t half_ns)
{
	uint32_t full = MIN(MAX(peer->segment_len, FULL_SEGMENT_MIN), FULL_SEGMENT_MAX);

	/* In a handshake, before the peer has sent any data. */
	if (ack->tcp.flags & IPRING_TCP_SYN || (!peer->segment_len && sender->seen))
		return true;
	if (tcp_data_len(ack) || ack->tcp.flags & IPRING_TCP_FIN)
		return false;
	/* An ACK that had waited would cover the rest of a burst too. */
	if (ack->tcp.ack != peer->next && peer->next_ns - peer->timed_ns < ACK_DELAY_MIN_NS)
		return true;
	/* Two full segments get an ACK at once (RFC 5681), but on Linux not as the buffer fills. */
	return half_ns < ACK_DELAY_MIN_NS ||
	       (sender->has_acked && ack->tcp.ack - sender->ack >= 2 * full &&
		ack->tcp.window >= sender->window);
}

/*
 * Updates the half that leads to the ACK's sender. Returns false if the time says nothing of the
 * path, since a delayed ACK would explain it.
 */
static bool take_half(struct tcp_sender *sender, const struct tcp_sender *peer,
		      const struct ipring_packet *ack, uint64_t half_ns)
{
	uint64_t known_ns = sender->half_ns;
	/* Allowing as much for these would blame a prompt server for most paths. */
	bool is_far_answer = sender->is_server && tcp_data_len(ack) && half_ns > peer->half_ns;

	if (half_ns < (known_ns ?: BRIEF_NS) || is_prompt(sender, peer, ack, half_ns) ||
	    half_ns > known_ns + (is_far_answer ? ACK_DELAY_LINUX_NS : ACK_DELAY_MAX_NS)) {
		sender->half_ns = half_ns ?: 1;
		return true;
	}
	/* A time that is near the known one confirms it. */
	return half_ns < known_ns + known_ns / 8 + BRIEF_NS;
}

void tcp_time_ack(struct tcp_sender *sender, struct tcp_sender *peer,
		  const struct ipring_packet *packet, struct ipring_tcp_counts *counts)
{
	/* The ACK was sent for the last segment that it covers. */
	uint64_t sent_ns = packet->tcp.ack == peer->next ? peer->next_ns : peer->timed_ns;
	uint64_t half_ns = packet->time_ns - sent_ns;
	bool is_first = !sender->half_ns, counts_now;

	peer->is_timed = false;
	if (sender->is_local || half_ns > HALF_MAX_NS || before(peer->next, packet->tcp.ack) ||
	    packet->tcp.flags & IPRING_TCP_RST || !take_half(sender, peer, packet, half_ns))
		return;
	if (peer->is_local)
		counts_now = true;
	else if (peer->half_ns) /* A new short half would only repeat an old long one. */
		counts_now = is_first || sender->half_ns >= peer->half_ns;
	else /* One half will do for data, unless its receiver may be beside the capture. */
		counts_now = sender->half_ns >= BRIEF_NS && peer->segment_len;
	if (counts_now) {
		counts->round_trips++;
		counts->round_trips_ns += (uint64_t)sender->half_ns + peer->half_ns;
	}
}

void tcp_time_answer(const struct tcp_sender *server, struct tcp_sender *client,
		     const struct ipring_packet *packet, struct ipring_tcp_counts *counts)
{
	uint64_t wait_ns = packet->time_ns - client->next_ns;

	/* A keep-alive, or an earlier answer once more. */
	if (server->seen && before(packet->tcp.seq, server->next))
		return;
	client->has_asked = false;
	/* It was sent before the request had arrived, or its start is missing. */
	if (packet->tcp.ack != client->next || (server->seen && packet->tcp.seq != server->next) ||
	    packet->time_ns < client->next_ns || packet->tcp.flags & IPRING_TCP_RST)
		return;
	wait_ns -= MIN(wait_ns, server->half_ns);
	counts->responses++;
	counts->responses_ns += wait_ns;
	counts->response_max_ns = MAX(counts->response_max_ns, wait_ns);
}
