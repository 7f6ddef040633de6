// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * The hooks, the fast path for ordinary TCP and UDP, and then the general path. Each path finds the
 * IP header, runs the filter, chooses the bytes to keep and stores a record.
 */
#include "vmlinux.h"

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "settings.h"

const volatile struct settings settings;

/*
 * These helpers are inlined many times over. Their line numbers would make up a third of the
 * object, and stay in the memory of every capture, so the verifier's log names the calling line
 * instead.
 */
#pragma push_macro("__always_inline")
#undef __always_inline
#define __always_inline inline __attribute__((always_inline, nodebug))
#include "frame.h"

#include "link.h"
#include "packet.h"

#include "keep.h"

#include "tunnel.h"

#include "batch.h"
#include "filter.h"
#include "host.h"
#include "ipsec.h"
#include "names.h"
#include "sum.h"
#pragma pop_macro("__always_inline")

char LICENSE[] SEC("license") = "Dual BSD/GPL";

static __always_inline void capture(struct frame *frame);
static __always_inline bool choose_fast_path(const struct frame *frame);
static __always_inline bool capture_fast(struct frame frame, const enum fast_path path);
static __always_inline bool store_fast(const struct frame *frame, const __u8 kind, __u64 protocol,
				       const __u64 ip_len, const __u8 *transport, const __u8 *end,
				       const enum fast_path path);
static __always_inline void capture_general(struct frame *frame, struct packet *packet);

/* TCX_NEXT is also clsact's TC_ACT_UNSPEC: any other verdict would skip the programs after ours. */
#define TC_HOOK(name, ...)                                           \
	SEC("tc") int name(struct __sk_buff *skb)                    \
	{                                                            \
		capture(&(struct frame){ .ctx = skb, __VA_ARGS__ }); \
		return TCX_NEXT;                                     \
	}

/* The first two lack the code of the rare options, so they load in half the time. */
TC_HOOK(ipring_in, .ethernet = true, .direction = RECORD_IN, .basic = true)
TC_HOOK(ipring_out, .ethernet = true, .direction = RECORD_OUT, .basic = true)
TC_HOOK(ipring_eth_in, .ethernet = true, .direction = RECORD_IN)
TC_HOOK(ipring_eth_out, .ethernet = true, .direction = RECORD_OUT)
TC_HOOK(ipring_raw_in, .direction = RECORD_IN)
TC_HOOK(ipring_raw_out, .direction = RECORD_OUT)

SEC("xdp") int ipring_xdp(struct xdp_md *xdp)
{
	struct frame frame = { .ctx = xdp, .xdp = true, .ethernet = true, .direction = RECORD_IN };

	capture(&frame);
	return XDP_PASS;
}

static __always_inline void capture(struct frame *frame)
{
	struct packet packet = { .frame = frame };
	struct filter_room room;
	__s64 verdict = settings.filter ? run_inline_filter(frame) : INLINE_MATCHED;

	if (verdict < 0)
		return;
	/* The reader filters a tunnel's packet, by all its layers. */
	packet.tunnel_end = tunnel_end(frame, &packet.innermost);
	if (likely(!packet.tunnel_end)) {
		if (unlikely(verdict == INLINE_UNDECIDED) && !filter_matches(&room, *frame))
			return;
		/* Or the compiler keeps values for the general path, at the fast one's cost. */
		opaque(frame->ctx);
		if (frame->ethernet && likely(choose_fast_path(frame)))
			return;
	}
	opaque(frame->ctx);
	walk_link(frame);
	capture_general(frame, &packet);
}

/*
 * The two commonest jobs have a copy of the fast path each. The verifier removes the code of
 * options that are off, but not the stores to the stack with which the compiler made room for them.
 */
static __always_inline bool choose_fast_path(const struct frame *frame)
{
	if (frame->basic && likely(settings.fast_path == FAST_PATH_HEADERS))
		return capture_fast(*frame, FAST_PATH_HEADERS);
	if (frame->basic && settings.fast_path == FAST_PATH_SUMS)
		return capture_fast(*frame, FAST_PATH_SUMS);
	if (frame->basic)
		return settings.fast_path &&
		       capture_fast(*frame, settings.fast_path == FAST_PATH_FRAMES ?
						    FAST_PATH_FRAMES :
						    FAST_PATH_UNLESS_RULE);
	return settings.fast_path && capture_fast(*frame, settings.fast_path);
}

/*
 * Nearly every packet is TCP or UDP, with linear headers and no IP options. Takes such a packet in
 * a third of the instructions, or returns false.
 */
static __always_inline bool capture_fast(struct frame frame, const enum fast_path path)
{
	const __u8 *bytes = linear_start(&frame), *end = linear_end(&frame);
	const struct iphdr *ip = (const struct iphdr *)(bytes + ETHER_LEN);
	const __u8 *transport = (const __u8 *)(ip + 1);
	__u64 type;

	if (unlikely(transport + UDP_LEN > end))
		return false;
	type = *(const __be16 *)(bytes + ETHER_ADDRS_LEN);
	frame.network = ETHER_LEN;
	frame.length = frame_length(&frame);
	/* Sums take one VLAN tag. At tc, the first of an incoming frame is never in the bytes. */
	if (path == FAST_PATH_SUMS && (frame.xdp || frame.direction == RECORD_OUT) &&
	    unlikely(type != bpf_htons(TYPE_IPV4)) && IS_VLAN_TYPE(bpf_ntohs(type)) &&
	    !is_tagged(&frame)) {
		frame.skipped_tag = type << 16 | bpf_ntohs(*(const __be16 *)(bytes + ETHER_LEN));
		frame.length -= VLAN_TAG_LEN;
		bytes += VLAN_TAG_LEN;
		ip = (const struct iphdr *)(bytes + ETHER_LEN);
		transport = (const __u8 *)(ip + 1);
		if (unlikely(transport + UDP_LEN > end))
			return false;
		type = *(const __be16 *)(bytes + ETHER_ADDRS_LEN);
	}
	if (likely(type == bpf_htons(TYPE_IPV4))) {
		if (unlikely(!WANTS(FAMILY_IPV4)) || unlikely(ip->version_ihl != 0x45) ||
		    unlikely(is_fragment(ip)))
			return false;
		return store_fast(&frame, RECORD_PACKET, ip->protocol, IPV4_MIN_LEN, transport, end,
				  path);
	}
	transport = bytes + ETHER_LEN + IPV6_LEN;
	if (!WANTS(FAMILY_IPV6) || type != bpf_htons(TYPE_IPV6) ||
	    unlikely(transport + UDP_LEN > end))
		return false;
	return store_fast(&frame, RECORD_PACKET_IPV6, bytes[ETHER_LEN + IPV6_NEXT_HEADER_AT],
			  IPV6_LEN, transport, end, path);
}

/* The second half of the fast path: adds the packet to a sum, or appends its record. */
static __always_inline bool store_fast(const struct frame *frame, const __u8 kind, __u64 protocol,
				       const __u64 ip_len, const __u8 *transport, const __u8 *end,
				       const enum fast_path path)
{
	const struct packet packet = {
		.frame = frame, .linear_transport = transport, .fast = true, .ip_len = ip_len
	};
	__u64 len = ip_len + UDP_LEN, tcp_flags = 0, segments = 0;

	if (protocol == IPPROTO_TCP) {
		if (unlikely(transport + TCP_FLAGS_AT + 1 > end))
			return false;
		len = ip_len + (transport[TCP_OFFSET_AT] >> 4) * 4UL;
		tcp_flags = transport[TCP_FLAGS_AT];
		if (unlikely(len < ip_len + TCP_MIN_LEN))
			return false;
		/* A sum would hide the SYN that tells a connection from the last one between its
		 * ends. */
		if (HAS_RARE(frame, KEEPS(NAMES)) &&
		    (tcp_flags & TCP_SYN || is_tagged(frame) || frame->skipped_tag ||
		     (frame->length > ETHER_LEN + len && may_hold_hello(&packet, ETHER_LEN + len))))
			return false;
		/* The kernel leaves the count of segments at 0 in a guest's packet. */
		if (is_offloaded(frame)) {
			segments = SKB(frame)->gso_segs;
			if (unlikely(!segments))
				return false;
		}
	} else if (unlikely(protocol != IPPROTO_UDP) || unlikely(is_offloaded(frame)) ||
		   (HAS_RARE(frame, KEEPS(NAMES)) && may_hold_quic_hello(&packet, end))) {
		return false;
	}
	if (marks_decrypted(frame) && unlikely(is_ipsec(&packet, protocol) || is_decrypted(frame)))
		return false;
	/* The names in DNS would be lost in a sum. */
	if (HAS_RARE(frame, KEEPS(DNS)) && path == FAST_PATH_SUMS && unlikely(keep_dns(&packet)))
		return false;
	if (path == FAST_PATH_SUMS &&
	    likely(add_to_sum(&packet, kind, protocol, len, tcp_flags, segments)))
		return true;
	if (frame->basic && path == FAST_PATH_HEADERS && unlikely(is_tagged(frame))) {
		struct frame tagged = *frame;

		tagged.hw_tag = bpf_htonl(held_tag(frame));
		return append_fast(&tagged, kind, ETHER_LEN + VLAN_TAG_LEN,
				   ETHER_LEN + VLAN_TAG_LEN + len, segments);
	}
	if (unlikely(is_tagged(frame)) || (path == FAST_PATH_SUMS && frame->skipped_tag) ||
	    (path == FAST_PATH_UNLESS_RULE && rules_want(&packet)))
		return false;
	if (likely(path != FAST_PATH_FRAMES))
		return append_fast(frame, kind, 0, len, segments);
	len = min(max(ETHER_LEN + len, settings.snaplen), frame->length);
	return len <= WORD_COPY_MAX && append_fast(frame, kind, ETHER_LEN, len, segments);
}

static __always_inline __u64 count_segments(const struct frame *frame, __u64 payload)
{
	__u64 segment_size = frame->xdp ? 0 : SKB(frame)->gso_size;

	if (likely(!segment_size))
		return 0;
	/* The kernel leaves the count at 0 in a packet from a guest or a packet socket. */
	return SKB(frame)->gso_segs ?: (payload + segment_size - 1) / segment_size;
}

static __always_inline enum record_kind kind_of(const struct frame *frame,
						const struct metadata *metadata)
{
	if (unlikely(metadata->decrypted || metadata->unfiltered || metadata->shown) ||
	    family_of_type(frame->type) == FAMILY_OTHER)
		return RECORD_PACKET_WITH_METADATA;
	return frame->type == TYPE_IPV4 ? RECORD_PACKET : RECORD_PACKET_IPV6;
}

/* Lets the verifier check the rules once, and not for each way to the transport header. */
static __always_inline void forget_the_walk(struct frame *frame, struct packet *packet)
{
	frame->network = forget(frame->network) & 0xff;
	frame->type = forget(frame->type);
	frame->length = forget_wide(frame->length);
	frame->hw_tag = forget_wide(frame->hw_tag);
	packet->ip_len = forget(packet->ip_len) & 0x7ff;
	packet->protocol = forget(packet->protocol);
	packet->fragment = forget(packet->fragment);
	if (KEEPS(INNER))
		packet->tunnel_end = forget(packet->tunnel_end);
}

/* Takes any frame that has passed the filter, and whose link header has been walked. */
static __always_inline void capture_general(struct frame *frame, struct packet *packet)
{
	const enum family family = family_of_type(frame->type);
	struct record_spec spec;
	struct iphdr spare;
	__u64 headers, hello = 0;

	if (!is_wanted(family)) {
		count_passed_over(family);
		return;
	}
	if (likely(family == FAMILY_IPV4))
		walk_ipv4(packet, frame_ip(frame, &spare));
	else if (family == FAMILY_IPV6)
		walk_ipv6(packet, frame->network);
	else
		walk_other(packet);

	if (settings.keep_rules)
		forget_the_walk(frame, packet);
	/* First, since the verifier walks this call once for each way that leads to it. */
	if (HAS_RARE(frame, KEEPS(NAMES)))
		hello = hello_end(packet);
	headers = packet->ip_len + transport_len(packet);
	if (settings.keep_rules)
		headers = forget(headers);
	spec.link_len = link_to_keep(frame);
	spec.captured = bytes_to_keep(packet, spec.link_len, headers);
	if (settings.keep_rules)
		spec.captured = forget_wide(spec.captured);
	spec.wire_len = frame->length - frame->network;
	spec.segments = count_segments(frame, spec.wire_len - headers);
	spec.metadata = (struct metadata){ .type = frame->type };
	if (KEEPS(INNER) && settings.filter)
		spec.metadata.unfiltered = forget(packet->tunnel_end != 0);
	if (marks_decrypted(frame)) {
		spec.metadata.decrypted = is_decrypted(frame);
		if (is_ipsec(packet, packet->protocol) && !ONCE(control.saw_ipsec))
			ONCE(control.saw_ipsec) = 1;
	}
	if (unlikely(hello))
		add_hello(frame, hello, &spec);
	spec.kind = kind_of(frame, &spec.metadata);
	store(frame, &spec);
}
