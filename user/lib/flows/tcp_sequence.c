// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "tcp.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/param.h>

#include "key.h"

#define FAST_RETRANSMIT_ACKS  2 /* duplicates; the capture may have missed the third */
#define FAST_RETRANSMIT_NS    20000000
#define ROUND_TRIP_DEFAULT_NS 3000000
#define WINDOW_MAX	      (1u << 29)
#define FORGET_EVERY	      (1u << 24) /* sequence numbers; a power of two */

/* On a shorter path, a handshake's time tells more of the hosts than of the round trip. */
#define ROUND_TRIP_MIN_NS NS_PER_MS
/* No sender's timer repeats a packet this soon: a SYN's, or any. */
#define SYN_TIMER_MIN_NS  (100 * NS_PER_MS)
#define TIMER_MIN_NS	  NS_PER_MS
#define COPY_DELAY_MAX_NS SYN_TIMER_MIN_NS
/* Most senders count their IPv4 ids up. Random ones are seldom this near each other. */
#define ID_DISTANCE_MAX 1024

#define REORDERING_MIN 4 /* overtaken segments in a row */

#define MSS_MIN	      536
#define OFFLOADED_MAX (512 << 10) /* with BIG TCP */

#define SYN_FIN (IPRING_TCP_SYN | IPRING_TCP_FIN)

/* One wire packet. */
struct segment {
	uint64_t time_ns;
	uint32_t seq, len;
	uint8_t flags;
	uint16_t id;	      /* IPv4's, or 0 */
	uint32_t stamp, echo; /* of the timestamp option, or 0 */
};

static bool id_before(uint16_t a, uint16_t b)
{
	return (uint16_t)(b - a - 1) < ID_DISTANCE_MAX;
}

/* Whether its ids count up, although its two latest packets may have changed places. */
static bool has_ids(const struct tcp_sender *sender)
{
	return id_before(sender->earlier_id, sender->last_id) ||
	       id_before(sender->last_id, sender->earlier_id);
}

static uint32_t microseconds(uint64_t time_ns)
{
	return time_ns / 1000;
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
	gaps[nearest - 1].last_id = gaps[nearest].last_id;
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

/* The segment has passed over all from start on. */
static void open_gap(struct tcp_sender *sender, uint32_t start, struct segment segment)
{
	sender->unreported = true;
	insert_gap(sender, sender->gap_count,
		   (struct tcp_gap){ .start = start,
				     .end = segment.seq,
				     .first_stamp = segment.stamp,
				     .last_stamp = segment.stamp,
				     .first_id = segment.id,
				     .last_id = segment.id });
}

static bool is_in_gap(const struct tcp_sender *sender, uint32_t seq)
{
	for (int i = 0; i < sender->gap_count; i++)
		if (!before(seq, sender->gaps[i].start) && before(seq, sender->gaps[i].end))
			return true;
	return false;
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
enum fate { UNKNOWN, LOST, OVERTAKEN };

/* By whether it was sent after the segment that showed the gap. */
static enum fate proven_fate(const struct tcp_sender *sender, struct segment segment,
			     struct tcp_gap gap)
{
	if (segment.stamp && gap.last_stamp && before(gap.last_stamp, segment.stamp))
		return LOST;
	if (segment.stamp && gap.first_stamp && before(segment.stamp, gap.first_stamp))
		return OVERTAKEN;
	/* Timestamps tick each millisecond, so within a site they are mostly equal. */
	if (has_ids(sender) && id_before(gap.last_id, segment.id))
		return LOST;
	if (has_ids(sender) && id_before(segment.id, gap.first_id))
		return OVERTAKEN;
	/* No timer has run, and the sender had not heard of the gap. */
	if (segment.stamp && gap.reported && before(segment.echo, gap.reported))
		return OVERTAKEN;
	return UNKNOWN;
}

/* Whether the receiver had told of the gap early enough for the sender to hear. */
static bool follows_report(struct segment segment, struct tcp_gap gap, uint64_t round_trip_ns)
{
	return gap.reported &&
	       (segment.stamp || round_trip_ns < ROUND_TRIP_MIN_NS ||
		microseconds(segment.time_ns) - gap.reported >= microseconds(round_trip_ns / 2));
}

static bool wireshark_says_lost(const struct tcp_sender *sender, const struct tcp_sender *peer,
				struct segment segment, uint64_t round_trip_ns)
{
	if (peer->duplicate_acks >= FAST_RETRANSMIT_ACKS && peer->ack == segment.seq &&
	    since(peer->last_ns, segment) < FAST_RETRANSMIT_NS)
		return true;
	return since(sender->next_ns, segment) >= (round_trip_ns ?: ROUND_TRIP_DEFAULT_NS) ||
	       end_of(segment) == sender->next;
}

static bool was_lost(struct tcp_sender *sender, const struct tcp_sender *peer,
		     struct segment segment, struct tcp_gap gap, uint64_t round_trip_ns)
{
	enum fate fate = proven_fate(sender, segment, gap);

	if (fate != UNKNOWN) {
		sender->overtaken = fate == LOST ? 0 : MIN(sender->overtaken + 1, REORDERING_MIN);
		return fate == LOST;
	}
	/* On a path that reorders, the receiver's report is no sign of loss. */
	if ((sender->overtaken == REORDERING_MIN || !follows_report(segment, gap, round_trip_ns)) &&
	    !wireshark_says_lost(sender, peer, segment, round_trip_ns))
		return false;
	sender->guessed = end_of(segment);
	return true;
}

/* If a segment comes once more after a guess, one of the two was the original. */
static bool undoes_guess(struct tcp_sender *sender, struct segment segment)
{
	if (!sender->guessed || end_of(segment) != sender->guessed ||
	    since(sender->last_ns, segment) >= TIMER_MIN_NS)
		return false;
	sender->guessed = 0;
	sender->overtaken = MIN(sender->overtaken + 1, REORDERING_MIN);
	return true;
}

static bool is_retransmission(struct tcp_sender *sender, const struct tcp_sender *peer,
			      struct segment segment, uint64_t round_trip_ns)
{
	struct tcp_gap gap;

	if (end_of(segment) == segment.seq || is_keep_alive(sender, segment))
		return false;
	if (undoes_guess(sender, segment))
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
		open_gap(sender, sender->next, segment);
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
	return (struct segment){ .time_ns = packet->time_ns,
				 .seq = packet->tcp.seq,
				 .len = tcp_data_len(packet),
				 .flags = packet->tcp.flags,
				 .id = packet->id };
}

/* Zeros if the packet lacks it. */
static void read_option(const struct ipring_packet *packet, uint8_t kind, void *value, size_t size)
{
	struct ipring_option option = { 0 };

	memset(value, 0, size);
	while (packet->l4_header_len > sizeof(struct tcphdr) &&
	       ipring_next_tcp_option(packet, &option) > 0) {
		if (option.kind == kind && option.len >= size) {
			memcpy(value, option.data, size);
			return;
		}
	}
}

static always_inline struct segment stamped_segment_of(const struct ipring_packet *packet)
{
	struct segment segment = segment_of(packet);
	const uint8_t *options = packet->ip + packet->ip_header_len + sizeof(struct tcphdr);
	const uint32_t usual = htonl(TCPOPT_TSTAMP_HDR);
	uint32_t stamps[2];

	/* Nearly every sender puts it first, as RFC 7323 advises. */
	if (packet->l4_header_len >= sizeof(struct tcphdr) + TCPOLEN_TSTAMP_APPA &&
	    packet->captured >= options - packet->ip + TCPOLEN_TSTAMP_APPA &&
	    !memcmp(options, &usual, sizeof(usual)))
		memcpy(stamps, options + sizeof(usual), sizeof(stamps));
	else
		read_option(packet, TCPOPT_TIMESTAMP, stamps, sizeof(stamps));
	segment.stamp = ntohl(stamps[0]);
	segment.echo = ntohl(stamps[1]);
	return segment;
}

/*
 * Another program's file does not tell an offloaded packet's segments. They fit the MSS that the
 * receiver announced. Without that, a whole number of Ethernet's is no accident.
 */
static uint32_t guess_segment_len(const struct tcp_sender *receiver,
				  const struct ipring_packet *packet, uint32_t len)
{
	uint32_t headers = packet->ip_header_len + packet->l4_header_len;

	if (len > OFFLOADED_MAX || headers >= MSS_MIN / 2)
		return len;
	if (receiver->mss >= MSS_MIN)
		return len > receiver->mss ?
			       receiver->mss - (packet->l4_header_len - sizeof(struct tcphdr)) :
			       len;
	return len % (ETH_DATA_LEN - headers) ? len : ETH_DATA_LEN - headers;
}

/* For all but what is plainly next. */
static __attribute__((noinline)) uint32_t follow_segments(struct tcp_sender *sender,
							  const struct tcp_sender *peer,
							  const struct ipring_packet *packet,
							  uint64_t round_trip_ns)
{
	struct segment rest = stamped_segment_of(packet);
	uint32_t step = rest.len && packet->segments > 1 ?
				segment_len_of(sender, rest.len, packet->segments) :
				guess_segment_len(peer, packet, rest.len);
	uint32_t count = 0;

	for (; rest.len > step; rest.seq += step, rest.len -= step) {
		struct segment first = rest;

		first.len = step;
		first.flags = 0;
		count += follow_segment(sender, peer, first, round_trip_ns);
	}
	return count + follow_segment(sender, peer, rest, round_trip_ns);
}

static __attribute__((noinline)) void report_gaps(struct tcp_sender *sender,
						  const struct ipring_packet *ack)
{
	uint32_t when = stamped_segment_of(ack).stamp ?: microseconds(ack->time_ns);

	for (int i = 0; i < sender->gap_count; i++)
		sender->gaps[i].reported = sender->gaps[i].reported ?: when;
	sender->unreported = false;
}

static void follow_ack(struct tcp_sender *sender, struct tcp_sender *peer,
		       const struct ipring_packet *packet, struct segment segment)
{
	if (packet->tcp.ack != sender->ack || !sender->has_acked) {
		sender->duplicate_acks = 0;
	} else if (!segment.len && packet->tcp.window && packet->tcp.window == sender->window &&
		   segment.seq == sender->next && !(segment.flags & SYN_FIN) && !peer->probed) {
		sender->duplicate_acks = MIN(sender->duplicate_acks + 1, FAST_RETRANSMIT_ACKS);
	}
	if (unlikely(peer->unreported))
		report_gaps(peer, packet);
	peer->heard = peer->next;
	sender->ack = packet->tcp.ack;
	sender->has_acked = true;
}

/* What lies before the first packet of a capture was not seen either. */
static __attribute__((noinline)) void begin(struct tcp_sender *sender,
					    const struct ipring_packet *packet)
{
	uint16_t mss;

	sender->seen = true;
	sender->next = sender->heard = packet->tcp.seq;
	sender->next_ns = packet->time_ns;
	if (packet->tcp.flags & IPRING_TCP_SYN) {
		read_option(packet, TCPOPT_MAXSEG, &mss, sizeof(mss));
		sender->mss = ntohs(mss);
	} else {
		open_gap(sender, packet->tcp.seq - WINDOW_MAX, stamped_segment_of(packet));
	}
}

/* Whether no TCP would have sent this, after what the sender has sent so far. */
static bool cannot_be_sent(const struct tcp_sender *sender, const struct tcp_sender *peer,
			   struct segment segment)
{
	uint64_t delay_ns = since(sender->last_ns, segment);

	if (!sender->seen || end_of(segment) == segment.seq || delay_ns >= COPY_DELAY_MAX_NS ||
	    before(sender->next, end_of(segment)) || is_in_gap(sender, segment.seq))
		return false;
	/* A retransmission has a new id. */
	if (segment.id && segment.id == sender->last_id && end_of(segment) == sender->next)
		return true;
	if (has_ids(sender))
		return id_before(segment.id, sender->last_id);
	if (segment.flags & IPRING_TCP_SYN)
		return end_of(segment) == sender->next;
	/* Without ids that rise, go by its cause, which is a timer or an ACK since it was first
	 * sent. */
	if (delay_ns >= TIMER_MIN_NS || before(segment.seq, sender->heard))
		return false;
	/* The ACKs may go another way. But none could tell of the loss of the latest segment. */
	return (peer->has_acked && since(peer->last_ns, segment) < COPY_DELAY_MAX_NS) ||
	       end_of(segment) == sender->next;
}

/* Each copy uses its original up, so a retransmission identical in every bit still counts. */
static bool take_original(struct tcp_recent *recent, const struct ipring_packet *packet,
			  bool is_copy)
{
	struct segment segment = stamped_segment_of(packet);
	const uint64_t words[] = {
		(uint64_t)segment.seq << 32 | packet->tcp.ack,
		(uint64_t)segment.stamp << 32 | segment.echo,
		(uint64_t)segment.len << 32 | (uint32_t)segment.id << 16 | packet->tcp.window,
		(uint64_t)segment.flags << 32 | (uint32_t)packet->sport << 16 | packet->dport,
		packet->iface->serial << 2 | packet->direction
	};
	uint64_t hash = hash_words(words, ARRAY_SIZE(words));
	struct tcp_original *set = recent->sets[hash >> (64 - TCP_RECENT_BITS)], *oldest = set;
	uint32_t now_us = microseconds(segment.time_ns), life_us = microseconds(COPY_DELAY_MAX_NS);

	for (struct tcp_original *original = set; original < set + TCP_RECENT_WAYS; original++) {
		if (original->hash == (uint32_t)hash && now_us - original->time_us < life_us) {
			original->time_us = now_us - life_us;
			return true;
		}
		if (now_us - original->time_us > now_us - oldest->time_us)
			oldest = original;
	}
	if (!is_copy)
		*oldest = (struct tcp_original){ hash, now_us };
	return is_copy;
}

bool tcp_is_copy(struct tcp_recent *recent, bool *has_copies, const struct tcp_sender *sender,
		 const struct tcp_sender *peer, const struct ipring_packet *packet)
{
	bool is_copy = cannot_be_sent(sender, peer, segment_of(packet));

	if (*has_copies)
		return take_original(recent, packet, is_copy);
	/* An earlier id may also be an original's that its own retransmission has overtaken. */
	*has_copies = is_copy && !(has_ids(sender) && id_before(packet->id, sender->last_id));
	return is_copy;
}

/* A gap or an ACK that is further back than any window would seem ahead after a wrap. */
static void forget_distant(struct tcp_sender *sender, struct tcp_sender *peer)
{
	if (before(peer->ack + WINDOW_MAX, sender->next))
		peer->has_acked = false;
	while (sender->gap_count && sender->next - sender->gaps[0].end > WINDOW_MAX)
		remove_gap(sender, 0);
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
	if (unlikely((sender->next ^ (segment.seq + segment.len)) >= FORGET_EVERY))
		forget_distant(sender, peer);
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
	sender->earlier_id = sender->last_id;
	sender->last_id = segment.id;
	sender->window = packet->tcp.window;
	sender->last_ns = segment.time_ns;
	return count;
}
