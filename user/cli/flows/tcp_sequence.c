// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "tcp_sequence.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/param.h>

#define FAST_RETRANSMIT_ACKS  2 /* duplicates; the capture may have missed the third */
#define FAST_RETRANSMIT_NS    20000000
#define ROUND_TRIP_DEFAULT_NS 3000000
#define WINDOW_MAX	      (1u << 29)

#define SYN_FIN (IPRING_TCP_SYN | IPRING_TCP_FIN)

/* One wire packet. */
struct segment {
	uint64_t time_ns;
	uint32_t seq, len;
	uint8_t flags;
	uint32_t stamp; /* of the timestamp option, or 0 */
};

/* Sequence numbers wrap. */
static inline bool before(uint32_t a, uint32_t b)
{
	return (int32_t)(a - b) < 0;
}

/* SYN and FIN take a sequence number too. */
static inline uint32_t end_of(struct segment segment)
{
	return segment.seq + segment.len + !!(segment.flags & SYN_FIN);
}

static void remove_gap(struct tcp_sender *sender, int at)
{
	sender->gap_count--;
	memmove(sender->gaps + at, sender->gaps + at + 1,
		(sender->gap_count - at) * sizeof(*sender->gaps));
}

/* Joins the two that have the least between them, which then counts as never seen. */
static void join_nearest_gaps(struct tcp_sender *sender)
{
	struct tcp_gap *gaps = sender->gaps;
	int nearest = 1;

	for (int i = 2; i < sender->gap_count; i++)
		if (gaps[i].start - gaps[i - 1].end < gaps[nearest].start - gaps[nearest - 1].end)
			nearest = i;
	gaps[nearest - 1].end = gaps[nearest].end;
	gaps[nearest - 1].last_stamp = gaps[nearest].last_stamp;
	remove_gap(sender, nearest);
}

/* One place is always left free for this. */
static void insert_gap(struct tcp_sender *sender, int at, struct tcp_gap gap)
{
	memmove(sender->gaps + at + 1, sender->gaps + at,
		(sender->gap_count - at) * sizeof(*sender->gaps));
	sender->gaps[at] = gap;
	if (++sender->gap_count == TCP_GAPS_MAX)
		join_nearest_gaps(sender);
}

/* Marks the range as seen. Returns the first gap that it lay in, or zeros. */
static struct tcp_gap fill_gaps(struct tcp_sender *sender, uint32_t start, uint32_t end)
{
	struct tcp_gap filled = { 0 };

	for (int i = sender->gap_count - 1; i >= 0; i--) {
		struct tcp_gap *gap = &sender->gaps[i], rest = *gap;

		if (!before(start, gap->end) || !before(gap->start, end))
			continue;
		filled = *gap;
		rest.start = end;
		if (before(gap->start, start)) {
			gap->end = start;
			if (before(rest.start, rest.end))
				insert_gap(sender, i + 1, rest);
			break;
		}
		if (before(rest.start, rest.end))
			*gap = rest;
		else
			remove_gap(sender, i);
	}
	return filled;
}

static bool is_keep_alive(const struct tcp_sender *sender, struct segment segment)
{
	return segment.len <= 1 && segment.seq == sender->next - 1 && !(segment.flags & SYN_FIN);
}

/* A damaged file's times may go back. */
static uint64_t since(uint64_t then_ns, struct segment segment)
{
	return segment.time_ns - MIN(then_ns, segment.time_ns);
}

/* A segment that fills a gap was either lost on its way here and sent again, or overtaken. */
static bool was_lost(const struct tcp_sender *sender, const struct tcp_sender *peer,
		     struct segment segment, struct tcp_gap gap, uint64_t round_trip_ns)
{
	if (segment.stamp && gap.last_stamp && before(gap.last_stamp, segment.stamp))
		return true;
	if (segment.stamp && gap.first_stamp && before(segment.stamp, gap.first_stamp))
		return false;
	if (peer->duplicate_acks >= FAST_RETRANSMIT_ACKS && peer->ack == segment.seq &&
	    since(peer->last_ns, segment) < FAST_RETRANSMIT_NS)
		return true;
	return since(sender->next_ns, segment) >= (round_trip_ns ?: ROUND_TRIP_DEFAULT_NS) ||
	       end_of(segment) == sender->next;
}

static bool is_retransmission(struct tcp_sender *sender, const struct tcp_sender *peer,
			      struct segment segment, uint64_t round_trip_ns)
{
	struct tcp_gap gap;

	if (end_of(segment) == segment.seq || is_keep_alive(sender, segment))
		return false;
	gap = fill_gaps(sender, segment.seq, end_of(segment));
	if (segment.len && peer->has_acked && !before(peer->ack, segment.seq + segment.len))
		return true;
	/* Data that begins with the byte of a window probe is new. */
	if (!before(segment.seq, sender->next) ||
	    (segment.len > 1 && segment.seq == sender->next - 1))
		return false;
	return gap.start == gap.end || was_lost(sender, peer, segment, gap, round_trip_ns);
}

static inline void advance(struct tcp_sender *sender, struct segment segment)
{
	if (before(sender->next, end_of(segment))) {
		sender->next = end_of(segment);
		sender->next_ns = segment.time_ns;
	}
}

static bool follow_segment(struct tcp_sender *sender, const struct tcp_sender *peer,
			   struct segment segment, uint64_t round_trip_ns)
{
	bool again;

	/* A window probe is refused and sent again, which is no sign of loss. */
	if (segment.len == 1 && segment.seq == sender->next && peer->seen && !peer->window)
		return false;
	again = is_retransmission(sender, peer, segment, round_trip_ns);
	if (before(sender->next, segment.seq))
		insert_gap(sender, sender->gap_count,
			   (struct tcp_gap){ sender->next, segment.seq, segment.stamp,
					     segment.stamp });
	advance(sender, segment);
	return again;
}

/* An offloaded packet tells how many segments it has, and all but the last are equally long. */
static uint32_t segment_len_of(const struct tcp_sender *sender, uint32_t len, uint32_t segments)
{
	uint32_t least = (len - 1) / segments + 1;

	if (sender->segment_len > least && (segments - 1ULL) * sender->segment_len < len)
		return sender->segment_len;
	return least;
}

static inline struct segment segment_of(const struct ipring_packet *packet)
{
	uint32_t headers = packet->ip_header_len + packet->l4_header_len;

	return (struct segment){ .time_ns = packet->time_ns,
				 .seq = packet->tcp.seq,
				 .len = packet->len - MIN(headers, packet->len),
				 .flags = packet->tcp.flags };
}

static uint32_t stamp_of(const struct ipring_packet *packet)
{
	struct ipring_option option = { 0 };
	uint32_t stamp = 0;

	while (ipring_next_tcp_option(packet, &option) > 0)
		if (option.kind == TCPOPT_TIMESTAMP && option.len >= sizeof(stamp))
			memcpy(&stamp, option.data, sizeof(stamp));
	return ntohl(stamp);
}

/* For all but what is plainly next. */
static __attribute__((noinline)) uint32_t follow_segments(struct tcp_sender *sender,
							  const struct tcp_sender *peer,
							  const struct ipring_packet *packet,
							  uint64_t round_trip_ns)
{
	struct segment rest = segment_of(packet);
	uint32_t step = rest.len ? segment_len_of(sender, rest.len, packet->segments) : 0;
	uint32_t count = 0;

	rest.stamp = stamp_of(packet);
	for (; rest.len > step; rest.seq += step, rest.len -= step) {
		struct segment first = { rest.time_ns, rest.seq, step, 0, rest.stamp };

		count += follow_segment(sender, peer, first, round_trip_ns);
	}
	return count + follow_segment(sender, peer, rest, round_trip_ns);
}

static void follow_ack(struct tcp_sender *sender, const struct tcp_sender *peer,
		       const struct ipring_packet *packet, struct segment segment)
{
	if (packet->tcp.ack != sender->ack || !sender->has_acked) {
		sender->duplicate_acks = 0;
	} else if (!segment.len && packet->tcp.window && packet->tcp.window == sender->window &&
		   segment.seq == sender->next && !(segment.flags & SYN_FIN) && !peer->probed) {
		sender->duplicate_acks = MIN(sender->duplicate_acks + 1, FAST_RETRANSMIT_ACKS);
	}
	sender->ack = packet->tcp.ack;
	sender->has_acked = true;
}

/* What lies before the first packet of a capture was not seen either. */
static void begin(struct tcp_sender *sender, const struct ipring_packet *packet)
{
	uint32_t seq = packet->tcp.seq, stamp = stamp_of(packet);

	sender->seen = true;
	sender->next = seq;
	sender->next_ns = packet->time_ns;
	if (!(packet->tcp.flags & IPRING_TCP_SYN))
		insert_gap(sender, 0, (struct tcp_gap){ seq - WINDOW_MAX, seq, stamp, stamp });
}

uint32_t tcp_follow(struct tcp_sender *sender, struct tcp_sender *peer,
		    const struct ipring_packet *packet, uint64_t round_trip_ns)
{
	struct segment segment = segment_of(packet);
	uint32_t count = 0;

	/* A reset may have any sequence number. */
	if (unlikely(segment.flags & IPRING_TCP_RST))
		return 0;
	if (unlikely(!sender->seen))
		begin(sender, packet);
	/* A gap or an ACK that is further back than any window would seem ahead after a wrap. */
	if (unlikely(before(peer->ack + WINDOW_MAX, sender->next)))
		peer->has_acked = false;
	while (sender->gap_count && unlikely(sender->next - sender->gaps[0].end > WINDOW_MAX))
		remove_gap(sender, 0);
	if (likely(segment.flags & IPRING_TCP_ACK))
		follow_ack(sender, peer, packet, segment);
	sender->probed = is_keep_alive(sender, segment);
	if (likely(segment.seq == sender->next && segment.len != 1 &&
		   !(peer->has_acked && before(segment.seq, peer->ack))))
		advance(sender, segment);
	else
		count = follow_segments(sender, peer, packet, round_trip_ns);
	if (segment.len > (uint32_t)sender->segment_len * packet->segments)
		sender->segment_len = MIN((segment.len - 1) / packet->segments + 1, UINT16_MAX);
	sender->window = packet->tcp.window;
	sender->last_ns = segment.time_ns;
	return count;
}
