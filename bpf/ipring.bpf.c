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
static __always_inline bool capture_fast(struct frame frame, bool filter, struct filter_view *view,
					 bool *matched, const bool no_options);
static __always_inline bool store_fast(const struct frame *frame, const __u8 kind, __u64 protocol,
				       const __u64 ip_len, const __u8 *transport,
				       const bool no_options);
static __always_inline void capture_general(struct frame *frame, struct packet *packet);

/* TCX_NEXT is also clsact's TC_ACT_UNSPEC: any other verdict would skip the programs after ours. */
#define TC_HOOK(name, is_ethernet, record_direction)                                               \
	SEC("tc") int name(struct __sk_buff *skb)                                                  \
	{                                                                                          \
		capture(&(struct frame){                                                           \
			.ctx = skb, .ethernet = (is_ethernet), .direction = (record_direction) }); \
		return TCX_NEXT;                                                                   \
	}

TC_HOOK(ipring_eth_in, true, RECORD_IN)
TC_HOOK(ipring_eth_out, true, RECORD_OUT)
TC_HOOK(ipring_raw_in, false, RECORD_IN)
TC_HOOK(ipring_raw_out, false, RECORD_OUT)

SEC("xdp") int ipring_xdp(struct xdp_md *xdp)
{
	struct frame frame = { .ctx = xdp, .xdp = true, .ethernet = true, .direction = RECORD_IN };

	capture(&frame);
	return XDP_PASS;
}

static __always_inline void capture(struct frame *frame)
{
	const __u32 filter = settings.filter;
	struct packet packet = { .frame = frame };
	struct filter_room room;
	bool matched = false;

	/*
	 * The default job has a copy of the fast path to itself. The verifier removes the code of
	 * options that are off, but not the stores to the stack that the compiler made for them.
	 */
	if (frame->ethernet && likely(settings.no_options) &&
	    likely(capture_fast(*frame, false, NULL, &matched, true)))
		return;
	opaque(frame->ctx);

	/* The reader filters a tunnel's packet, by all its layers. */
	packet.tunnel_end = tunnel_end(frame, &packet.innermost);
	matched = packet.tunnel_end;
	if (!matched && unlikely(filter == FILTER_UP_FRONT) && !matches_up_front(&room, *frame))
		return;
	if (!matched && frame->ethernet && !settings.no_options &&
	    likely(capture_fast(*frame, filter == FILTER_IN_PASSING, &room.view, &matched, false)))
		return;
	walk_link(frame);
	if (filter != FILTER_IN_PASSING || matched || matches_in_passing(&room, frame))
		capture_general(frame, &packet);
}

/*
 * Nearly every packet is untagged TCP or UDP, with linear headers and neither IP options nor
 * offloads. Takes such a packet in a third of the instructions, or returns false. It sets *matched
 * once the filter has accepted the packet, so that the general path does not run it again.
 */
static __always_inline bool capture_fast(struct frame frame, bool filter, struct filter_view *view,
					 bool *matched, const bool no_options)
{
	const __u8 *bytes = linear_start(&frame), *end = linear_end(&frame);
	const struct iphdr *ip = (const struct iphdr *)(bytes + ETHER_LEN);
	const __u8 *transport = (const __u8 *)(ip + 1);
	__u64 type;

	if (unlikely(transport + FAST_TRANSPORT_LEN > end) ||
	    (!frame.xdp && unlikely(SKB(&frame)->vlan_present)))
		return false;
	type = *(const __be16 *)(bytes + ETHER_ADDRS_LEN);
	frame.network = ETHER_LEN;
	frame.outer_vlan = frame.inner_vlan = META_NO_VLAN;
	frame.length = frame_length(&frame);
	if (likely(type == bpf_htons(TYPE_IPV4))) {
		if (unlikely(!WANTS(FAMILY_IPV4)) || unlikely(ip->version_ihl != 0x45) ||
		    unlikely(is_fragment(ip)))
			return false;
		if (filter && !ipv4_matches(view, &frame, ip))
			return true;
		*matched = true;
		return store_fast(&frame, RECORD_PACKET, ip->protocol, IPV4_MIN_LEN, transport,
				  no_options);
	}
	transport = bytes + ETHER_LEN + IPV6_LEN;
	if (!WANTS(FAMILY_IPV6) || type != bpf_htons(TYPE_IPV6) ||
	    unlikely(transport + FAST_TRANSPORT_LEN > end))
		return false;
	if (filter) {
		if (unlikely(bytes + ETHER_LEN + FILTER_START_LEN > end) ||
		    (KEEPS(FRAGMENTS) && IS_IPV6_EXTENSION(bytes[ETHER_LEN + IPV6_NEXT_HEADER_AT])))
			return false;
		if (!linear_ipv6_matches(view, &frame, bytes + ETHER_LEN))
			return true;
	}
	*matched = true;
	return store_fast(&frame, RECORD_PACKET_IPV6, bytes[ETHER_LEN + IPV6_NEXT_HEADER_AT],
			  IPV6_LEN, transport, no_options);
}

/* The second half of the fast path, for a frame whose IP header has no options. */
static __always_inline bool store_fast(const struct frame *frame, const __u8 kind, __u64 protocol,
				       const __u64 ip_len, const __u8 *transport,
				       const bool no_options)
{
	const struct packet packet = {
		.frame = frame, .linear_transport = transport, .fast = true, .ip_len = ip_len
	};
	__u64 len;

	if (!frame->xdp && unlikely(SKB(frame)->gso_size))
		return false;
	if (!no_options && marks_decrypted(frame) &&
	    unlikely(is_ipsec(&packet, protocol) || is_decrypted(frame)))
		return false;
	if (protocol == IPPROTO_TCP)
		len = ip_len + tcp_header_len(transport[TCP_OFFSET_AT]);
	else if (likely(protocol == IPPROTO_UDP))
		len = ip_len + UDP_LEN;
	else
		return false;
	if (no_options)
		return append_fast(frame, kind, 0, len);
	/* A sum would hide the SYN that tells a connection from the last one between its ends. */
	if (KEEPS(NAMES) && protocol == IPPROTO_TCP &&
	    (transport[TCP_FLAGS_AT] & TCP_SYN ||
	     (frame->length > ETHER_LEN + len && may_hold_hello(&packet, ETHER_LEN + len))))
		return false;
	if (likely(settings.fast_path == FAST_PATH_HEADERS))
		return append_fast(frame, kind, 0, len);
	if (settings.fast_path == FAST_PATH_SUMS)
		return likely(add_to_sum(frame, kind, protocol, ip_len, transport)) ||
		       append_fast(frame, kind, 0, len);
	if (settings.fast_path == FAST_PATH_UNLESS_RULE)
		return !rules_want(&packet) && append_fast(frame, kind, 0, len);
	len = min(max(ETHER_LEN + len, settings.snaplen), frame->length);
	return settings.fast_path == FAST_PATH_FRAMES && len <= WORD_COPY_MAX &&
	       append_fast(frame, kind, ETHER_LEN, len);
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
	__u64 headers;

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
	if (KEEPS(NAMES) && (packet->protocol == IPPROTO_TCP || packet->tunnel_end))
		add_hello(packet, &spec);
	if (add_late_to_sum(packet, &spec))
		return;
	spec.kind = kind_of(frame, &spec.metadata);
	store(frame, &spec);
}
