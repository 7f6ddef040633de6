/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Finds where the headers inside a tunnel end. user/lib/decode/tunnel.c must agree. */
#ifndef IPRING_TUNNEL_H
#define IPRING_TUNNEL_H

#include "tunnel_header.h"

#define INNER_OFFSET_MASK 0x1fff /* above what the limits on headers and depth allow */

/* Where a packet begins, in one word: this bit, its EtherType and its offset. */
#define IS_LAYER	 (1U << 29)
#define LAYER_TYPE_SHIFT 13

/* As frame_u32(), but without a call where the bytes are linear. */
static __always_inline __u64 peek_u32(const struct frame *frame, __u64 offset)
{
	__be32 spare = 0;
	const __be32 *value = frame_peek(frame, offset, &spare, sizeof(spare));

	return value ? bpf_ntohl(*value) : 0;
}

static __always_inline void walk_network(struct packet *packet)
{
	const struct frame *frame = packet->frame;

	if (frame->type == TYPE_IPV4) {
		/* Only the fields that the walk reads, as a copy of the header takes stack. */
		const __u64 middle = peek_u32(frame, frame->network + 6);
		const struct iphdr ip = { .version_ihl = frame_u16(frame, frame->network) >> 8,
					  .frag_off = bpf_htons(middle >> 16),
					  .protocol = middle };

		walk_ipv4(packet, &ip);
	} else if (frame->type == TYPE_IPV6) {
		walk_ipv6(packet, frame->network);
	} else {
		walk_other(packet);
	}
}

static __always_inline __u32 layer_of(const struct frame *frame)
{
	return IS_LAYER | frame->type << LAYER_TYPE_SHIFT | (frame->network & INNER_OFFSET_MASK);
}

/* As walk_link(), but to the inner packet at this layer, unless that is 0. */
static __always_inline void walk_to(struct frame *frame, __u32 layer)
{
	if (layer) {
		frame->length = frame_length(frame);
		frame->network = layer;
		frame->type = layer >> LAYER_TYPE_SHIFT;
	} else {
		walk_link(frame);
	}
	frame->network = forget(frame->network) & INNER_OFFSET_MASK;
	frame->type = forget(frame->type);
}

/* A tunnel_word_fn, for a frame whose network offset is that of the tunnel's header. */
static __always_inline unsigned int tunnel_word(const void *source, unsigned int at)
{
	const struct frame *frame = source;

	return frame_u32(frame, frame->network + at);
}

/* Moves the frame on to what the packet carries. Returns false if it is not a tunnel's. */
static __always_inline bool step_into_tunnel(struct frame *frame, const struct packet *packet,
					     bool outermost)
{
	const bool udp = packet->protocol == IPPROTO_UDP;
	enum tunnel_type type = tunnel_type_of(packet->protocol, udp ? transport_u16(packet, 2) : 0,
					       settings.udp_is_vxlan && outermost);
	__u64 at = frame->network + packet->ip_len + (udp ? UDP_LEN : 0);
	const __u64 network = frame->network;
	struct tunnel_header header;

	if (!type)
		return false;
	frame->network = forget(at) & INNER_OFFSET_MASK;
	header = read_tunnel_header(type, packet->protocol, peek_u32(frame, frame->network),
				    tunnel_word, frame);
	if (!header.type) {
		frame->network = network;
		return false;
	}
	frame->network = forget(frame->network + header.len) & INNER_OFFSET_MASK;
	frame->type = forget(header.carries);
	if (frame->type == TYPE_ETHERNET) {
		frame->type = frame_u16(frame, frame->network + ETHER_ADDRS_LEN);
		frame->network += ETHER_LEN;
	}
	if (frame->type != TYPE_IPV4 && frame->type != TYPE_IPV6) {
		frame->hw_tag = 0;
		step_over_vlan_tags(frame);
		step_over_encap(frame);
	}
	return true;
}

static __always_inline __u64 end_of_innermost(const struct packet *packet)
{
	__u64 len = transport_len(packet) + settings.inner_extra;

	if (KEEPS(DNS))
		len = max(len, keep_dns(packet));
	if (KEEPS(ICMP_QUOTES))
		len = max(len, min(keep_icmp_quote(packet), ICMP_ERROR_MAX));
	return min(packet->frame->network + packet->ip_len + len, TUNNEL_END_WHOLE);
}

/*
 * Looks at the packet at this layer, or at depth 0 at the frame's own. Returns the layer of the one
 * inside it, or else what tunnel_end() does.
 */
static __always_inline __u32 open_layer(struct frame *frame, __u32 depth, __u32 layer)
{
	struct packet packet = { .frame = frame };

	/* Before Linux 6.8, a global function is verified even if nothing calls it. */
	if (!KEEPS(INNER))
		return 0;
	walk_to(frame, layer);
	walk_network(&packet);
	if (depth < TUNNEL_DEPTH_MAX && step_into_tunnel(frame, &packet, !depth))
		return layer_of(frame);
	return depth ? end_of_innermost(&packet) : 0;
}

/* Global, so that the verifier checks them once, and not at each depth and for each caller. */
__noinline __u32 open_layer_tc(struct __sk_buff *ctx, __u32 ethernet, __u32 depth, __u32 layer)
{
	return open_layer(&(struct frame){ .ctx = ctx, .ethernet = ethernet }, depth, layer);
}

__noinline __u32 open_layer_xdp(struct xdp_md *ctx, __u32 depth, __u32 layer)
{
	return open_layer(&(struct frame){ .ctx = ctx, .xdp = true, .ethernet = true }, depth,
			  layer);
}

/* Where the transport header begins, if this is linear, untagged and plain IPv4 in Ethernet. */
static __always_inline const __u8 *simple_transport_at(const __u8 *ether, const __u8 *end)
{
	const struct iphdr *ip = (const struct iphdr *)(ether + ETHER_LEN);
	const __u8 *transport = (const __u8 *)(ip + 1);

	if (transport + TCP_FLAGS_AT + 1 > end ||
	    *(const __be16 *)(ether + ETHER_ADDRS_LEN) != bpf_htons(TYPE_IPV4) ||
	    ip->version_ihl != 0x45 || is_fragment(ip) ||
	    (ip->protocol != IPPROTO_TCP && ip->protocol != IPPROTO_UDP))
		return NULL;
	return transport;
}

static __always_inline __u64 simple_protocol(const __u8 *transport)
{
	return ((const struct iphdr *)transport - 1)->protocol;
}

static __always_inline enum tunnel_type simple_tunnel_type(const __u8 *transport, bool outermost)
{
	return tunnel_type_of(simple_protocol(transport), bpf_ntohs(((const __be16 *)transport)[1]),
			      settings.udp_is_vxlan && outermost);
}

/* A fast path for TCP or UDP, by itself or in one VXLAN. IS_LAYER means that it cannot tell. */
static __always_inline __u32 tunnel_end_fast(const struct frame *frame)
{
	const __u8 *start = linear_start(frame), *end = linear_end(frame);
	const __u8 *outer = frame->ethernet ? simple_transport_at(start, end) : NULL, *inner;
	const __u32 inner_at = 2 * (ETHER_LEN + IPV4_MIN_LEN) + UDP_LEN + VXLAN_LEN;

	if (!outer)
		return IS_LAYER;
	if (!simple_tunnel_type(outer, true))
		return 0;
	if (KEEPS(DNS) || KEEPS(NAMES) || simple_tunnel_type(outer, true) != TUNNEL_VXLAN ||
	    !(bpf_ntohl(*(const __be32 *)(outer + UDP_LEN)) & VXLAN_HAS_VNI))
		return IS_LAYER;
	inner = simple_transport_at(outer + UDP_LEN + VXLAN_LEN, end);
	if (!inner || simple_tunnel_type(inner, false))
		return IS_LAYER;
	return min(inner_at + settings.inner_extra +
			   (simple_protocol(inner) == IPPROTO_TCP ?
				    tcp_header_len(inner[TCP_OFFSET_AT]) :
				    UDP_LEN),
		   TUNNEL_END_WHOLE);
}

/*
 * The offset in the frame up to which a tunnel's packet is kept; 0 for any other packet. Sets
 * *innermost, which begins as 0, to the layer of the last packet inside.
 */
static __always_inline __u64 tunnel_end(const struct frame *frame, __u64 *innermost)
{
	__u32 found;

	if (!HAS_RARE(frame, KEEPS(INNER)))
		return 0;
	found = tunnel_end_fast(frame);
	if (likely(found != IS_LAYER))
		return forget(found);
	found = 0;
#pragma unroll
	for (__u32 depth = 0; depth <= TUNNEL_DEPTH_MAX; depth++) {
		if (frame->xdp)
			found = open_layer_xdp(frame->ctx, depth, found);
		else
			found = open_layer_tc(frame->ctx, frame->ethernet, depth, found);
		if (!(found & IS_LAYER))
			break;
		*innermost = found;
	}
	*innermost = forget_wide(*innermost);
	return forget(found);
}

#endif
