/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Finds the TCP segments that hold part of a hello, in which the reader looks for the server's
 * name. The first is told by its bytes, and the others by their sequence numbers, which count from
 * the SYN until the first has come. Of UDP, it finds the datagrams that begin a QUIC connection.
 */
#ifndef IPRING_NAMES_H
#define IPRING_NAMES_H

#include "hello.h"
#include "quic.h"

#define BLANK_LINE    0x0d0a0d0a
#define SPARE_RECORDS 8
#define LONG_AFTER    (1 << 20) /* bytes */
#define HELLO_END_MAX 0x7fff	/* above any headers and HELLO_MAX */

/* The bytes of a connection that a hello takes. One word, so that CPUs need no lock. */
union hello_range {
	struct {
		__u32 seq;
		__u16 len;
		__u16 tag; /* more bits of the hash, and RANGE_IS_HTTP */
	};
	__u64 word;
};

#define RANGE_IS_HTTP 1

/* By the hash of a connection. A newer hello takes the place of an older one. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(union hello_range));
	__uint(max_entries, 1 << HELLO_BUCKET_BITS);
} hello_ranges SEC(".maps");

struct tcp_start {
	__u32 ports;
	__be32 seq;
	__u32 ack;
	__u8 offset, flags;
	__u16 window;
};

struct segment {
	__u64 at, len; /* of the payload, in the frame */
	__u64 hash;
	__u32 seq;  /* of its first byte */
	bool opens; /* it is the client's SYN */
};

/* ends has the last 16 bits of each address, mixed with path_of(). */
static __always_inline __u64 hash_connection(__u64 ports, __u64 ends)
{
	return (ends << 32 | ports) * GOLDEN_RATIO;
}

static __always_inline union hello_range *range_for(__u64 hash)
{
	__u32 bucket = hash >> (64 - HELLO_BUCKET_BITS);

	return bpf_map_lookup_elem(&hello_ranges, &bucket);
}

static __always_inline __u16 tag_for(__u64 hash)
{
	return hash >> 32 & ~RANGE_IS_HTTP;
}

/* Lets bulk data take the fast path. Its IP header is linear, and so is TCP's up to the flags. */
static __always_inline bool may_hold_hello(const struct packet *packet, __u64 payload_at)
{
	const __be16 *end = (const __be16 *)packet->linear_transport;
	__u64 source = packet->ip_len == IPV6_LEN ? end[-9] : end[-3];
	__u64 hash = hash_connection(*(const __u32 *)end,
				     ((__u64)bpf_ntohs(source) << 16 | bpf_ntohs(end[-1])) ^
					     frame_ifindex(packet->frame));
	const union hello_range *kept = range_for(hash);

	if (!kept || packet->frame->length < payload_at + sizeof(__u32))
		return true;
	if ((kept->tag & ~RANGE_IS_HTTP) == tag_for(hash)) {
		__u32 offset = bpf_ntohl(((const struct tcp_start *)end)->seq) - kept->seq;

		if (offset < kept->len || offset > LONG_AFTER)
			return true;
	}
	return may_begin_hello(frame_u32(packet->frame, payload_at) << 32);
}

/* How many bytes the hello takes with its records' headers. start is as for hello_of(). */
static __always_inline __u64 tls_hello_len(const struct frame *frame, const struct segment *segment,
					   __u64 start)
{
	__u64 record = start >> 24 & 0xffff, len;

	if (segment->len < TLS_RECORD_LEN + HANDSHAKE_HEADER_LEN || record < HANDSHAKE_HEADER_LEN)
		return HELLO_MAX;
	len = HANDSHAKE_HEADER_LEN + (frame_u32(frame, segment->at + TLS_RECORD_LEN) & 0xffffff);
	/* Split over records, of which the others are taken to be about as long as the first. */
	if (len > record)
		len += TLS_RECORD_LEN * (len / record + SPARE_RECORDS);
	return min(TLS_RECORD_LEN + len, HELLO_MAX);
}

static __always_inline bool ends_request(const struct frame *frame, const struct segment *segment)
{
	return frame_u32(frame, segment->at + segment->len - 4) == BLANK_LINE;
}

/* For a hello whose length is not known yet. */
static __always_inline union hello_range widest_range(const struct segment *segment)
{
	return (union hello_range){ { segment->seq, HELLO_MAX, tag_for(segment->hash) } };
}

/* The reader needs the SYN too, to know where the stream begins. */
static __always_inline __u64 await_hello(const struct segment *segment)
{
	union hello_range *kept = range_for(segment->hash);

	if (kept)
		ONCE(kept->word) = widest_range(segment).word;
	return segment->at;
}

/* How many of the segment's bytes belong to a hello. It may see a segment many times. */
static __always_inline __u64 hello_bytes(const struct frame *frame, const struct segment *segment)
{
	const __u16 tag = tag_for(segment->hash);
	union hello_range *kept = range_for(segment->hash), range;
	__u32 offset;
	enum hello_kind kind;
	__u64 start;

	if (!kept)
		return 0;
	if (unlikely(frame_load(frame, segment->at, &start, sizeof(start))))
		frame_load_padded(frame, segment->at, &start, sizeof(start));
	start = bpf_be64_to_cpu(start);
	kind = hello_kind_of(start, segment->len);
	if (likely(!kind)) {
		range.word = ONCE(kept->word);
		if (likely((range.tag & ~RANGE_IS_HTTP) != tag))
			return 0;
		/* The connection begins with something else. */
		if (segment->seq == range.seq && segment->len >= HELLO_START_LEN) {
			ONCE(kept->word) = 0;
			return 0;
		}
	} else if (kind == HELLO_PROXY) {
		range = widest_range(segment);
	} else if (kind == HELLO_TLS) {
		range = (union hello_range){ { segment->seq, tls_hello_len(frame, segment, start),
					       tag } };
	} else {
		range = (union hello_range){ { segment->seq, REQUEST_MAX, tag | RANGE_IS_HTTP } };
	}
	offset = segment->seq - range.seq;
	if (offset >= range.len) {
		/* Or the sequence numbers would come round to it again. */
		if ((__s32)offset > LONG_AFTER)
			ONCE(kept->word) = 0;
		return 0;
	}
	if (range.tag & RANGE_IS_HTTP && ends_request(frame, segment))
		range.len = min(offset + segment->len, range.len);
	/* One that fits its segment needs no place, unless to end the connection's last one. */
	if (range.len > segment->len || (kept->tag & ~RANGE_IS_HTTP) == tag)
		ONCE(kept->word) = range.word;
	return min(segment->len, range.len - offset);
}

/* Returns false if the TCP packet is cut short. */
static __always_inline bool find_segment(const struct packet *packet, __u32 path,
					 struct segment *segment)
{
	const struct frame *frame = packet->frame;
	const __u64 network = frame->network, transport = network + packet->ip_len;
	const struct tcp_start *tcp;
	struct tcp_start spare = { 0 };
	__u64 ends, len, end;

	tcp = frame_peek(frame, transport, &spare, sizeof(spare));
	if (!tcp)
		return false;
	segment->at = transport + tcp_header_len(tcp->offset);
	segment->seq = bpf_ntohl(tcp->seq) + !!(tcp->flags & TCP_SYN);
	segment->opens = (tcp->flags & (TCP_SYN | TCP_ACK)) == TCP_SYN;
	segment->hash = tcp->ports;
	/* The last 16 bits of each address, and the IP header's length field. */
	if (frame->type == TYPE_IPV4) {
		ends = frame_u16(frame, network + 14) << 16 | frame_u16(frame, network + 18);
		len = frame_u16(frame, network + 2);
		end = network + len;
	} else {
		ends = frame_u16(frame, network + 22) << 16 | frame_u16(frame, network + 38);
		len = frame_u16(frame, network + 4);
		end = network + IPV6_LEN + len;
	}
	/* BIG TCP leaves the field at 0. */
	if (!len || end > frame->length)
		end = frame->length;
	segment->hash = hash_connection(segment->hash, ends ^ path);
	segment->len = end - segment->at;
	return end >= segment->at;
}

/* The id of the tunnel whose outer packet is the frame's own, or 0. */
static __always_inline __u32 tunnel_id(const struct frame *frame, __u32 outer_layer)
{
	struct frame outer = { .ctx = frame->ctx, .xdp = frame->xdp };
	struct packet packet = { .frame = &outer };
	__u64 at;
	__u32 flags;

	walk_to(&outer, outer_layer | IS_LAYER);
	walk_network(&packet);
	at = outer.network + packet.ip_len;
	if (packet.protocol == IPPROTO_UDP)
		return frame_u32(frame, at + UDP_LEN + 4);
	flags = packet.protocol == PROTO_GRE ? frame_u32(frame, at) : 0;
	if (flags & GRE_SEQUENCE && IS_ERSPAN_TYPE(flags & 0xffff))
		return frame_u32(frame, at + GRE_LEN(flags)) & ERSPAN_SESSION;
	return flags & GRE_KEY ? frame_u32(frame, at + GRE_MIN_LEN + 4 * (flags / GRE_CHECKSUM)) :
				 0;
}

/* Tells apart tenants that share addresses. For an untagged, plain packet, it is the ifindex. */
static __always_inline __u32 path_of(const struct frame *frame, __u32 outer_layer, bool in_tunnel)
{
	const __u32 first_tag = frame->ethernet ? frame_u32(frame, ETHER_ADDRS_LEN) : 0;
	__u64 tenant = 0;

	if (frame->ethernet && !frame->xdp && SKB(frame)->vlan_present)
		tenant = SKB(frame)->vlan_tci & VLAN_ID_MASK;
	if (IS_VLAN_TYPE(first_tag >> 16))
		tenant = tenant << 16 | (first_tag & VLAN_ID_MASK);
	if (KEEPS(INNER) && in_tunnel)
		tenant = forget_wide(tenant) << 32 | tunnel_id(frame, outer_layer);
	return forget_wide(tenant * GOLDEN_RATIO >> 32 ^ frame_ifindex(frame));
}

static __always_inline bool begins_quic_initial(const struct frame *frame, __u64 at)
{
	const __u8 first = frame_u32(frame, at) >> 24;

	return first & QUIC_LONG_HEADER && quic_initial_family(first, frame_u32(frame, at + 1));
}

/* Lets QUIC's bulk data, whose headers are short, take the fast path without a call. */
static __always_inline bool may_hold_quic_hello(const struct packet *packet, const __u8 *linear_end)
{
	const __u8 *payload = packet->linear_transport + UDP_LEN;

	if (payload + 1 <= linear_end && !(*payload & QUIC_LONG_HEADER))
		return false;
	return packet->frame->skipped_tag ||
	       begins_quic_initial(packet->frame, ETHER_LEN + packet->ip_len + UDP_LEN);
}

/* Takes all of a datagram that begins with an Initial packet, since more of them may follow. */
static __always_inline __u64 quic_hello_end(const struct packet *packet)
{
	const __u64 at = packet->frame->network + packet->ip_len + UDP_LEN;

	return begins_quic_initial(packet->frame, at) ? min(packet->frame->length, at + HELLO_MAX) :
							0;
}

/* innermost is the layer of the last packet in a tunnel, or 0. */
static __always_inline __u64 find_hello_end(struct frame *frame, __u32 layer, __u32 innermost)
{
	const __u32 path = path_of(frame, layer, innermost);
	struct packet packet = { .frame = frame };
	struct segment segment;
	__u64 len;

	walk_to(frame, forget_wide(innermost ?: layer) | IS_LAYER);
	walk_network(&packet);
	if (packet.protocol != IPPROTO_TCP && packet.protocol != IPPROTO_UDP)
		return 0;
	packet.ip_len = forget(packet.ip_len) & INNER_OFFSET_MASK;
	if (packet.protocol == IPPROTO_UDP)
		return quic_hello_end(&packet);
	if (!find_segment(&packet, path, &segment))
		return 0;
	if (!segment.len)
		return segment.opens ? await_hello(&segment) : 0;
	len = hello_bytes(frame, &segment);
	return len ? segment.at + len : 0;
}

/* Apart from capture(), which has neither stack nor verifier time to spare. */
static __noinline __u64 hello_end_tc(void *ctx, bool ethernet, __u32 layer, __u32 innermost)
{
	return find_hello_end(&(struct frame){ .ctx = ctx, .ethernet = ethernet }, layer,
			      innermost);
}

static __noinline __u64 hello_end_xdp(void *ctx, __u32 layer, __u32 innermost)
{
	struct frame frame = { .ctx = ctx, .xdp = true, .ethernet = true };

	/* Before Linux 5.18, frame_load() reads nothing beyond this. */
	frame.length = frame_length(&frame);
	return find_hello_end(&frame, layer, innermost);
}

/* The offset in the frame up to which the packet holds part of a hello, or 0. */
static __always_inline __u64 hello_end(const struct packet *packet)
{
	const struct frame *frame = packet->frame;
	__u64 end = 0;

	/* One test, so that the verifier walks the call once. */
	if (forget(packet->protocol == IPPROTO_TCP || packet->protocol == IPPROTO_UDP ||
		   packet->tunnel_end)) {
		const __u32 layer = forget_wide(layer_of(frame));

		end = frame->xdp ?
			      hello_end_xdp(frame->ctx, layer, packet->innermost) :
			      hello_end_tc(frame->ctx, frame->ethernet, layer, packet->innermost);
	}
	return forget(end) & HELLO_END_MAX;
}

/* Adds part of a hello to a record, and notes how much the record would have had without. */
static __always_inline void add_hello(const struct frame *frame, __u64 end,
				      struct record_spec *spec)
{
	spec->metadata.shown = spec->captured;
	spec->captured = max(spec->captured, spec->link_len + end - frame->network);
}

#endif
