/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Finds where the headers inside a tunnel end. user/lib/decode/tunnel.c must agree. */
#ifndef IPRING_TUNNEL_H
#define IPRING_TUNNEL_H

#include "tunnel_header.h"

#define INNER_OFFSET_MASK 0x1fff /* above what the limits on headers and depth allow */

static __always_inline void walk_network(struct packet *packet)
{
	const struct frame *frame = packet->frame;
	struct iphdr spare;

	if (frame->type == TYPE_IPV4)
		walk_ipv4(packet, frame_ip(frame, &spare));
	else if (frame->type == TYPE_IPV6)
		walk_ipv6(packet, frame->network);
	else
		walk_other(packet);
}

/* Moves the frame on to what the packet carries. Returns false if it is not a tunnel's. */
static __always_inline bool step_into_tunnel(struct frame *frame, const struct packet *packet,
					     bool outermost)
{
	const bool udp = packet->protocol == IPPROTO_UDP;
	enum tunnel_type type = tunnel_type_of(packet->protocol, udp ? transport_u16(packet, 2) : 0,
					       settings.udp_is_vxlan && outermost);
	__u64 at = frame->network + packet->ip_len + (udp ? UDP_LEN : 0);
	struct tunnel_header header;

	if (!type)
		return false;
	header = read_tunnel_header(type, packet->protocol, frame_u32(frame, at));
	if (!header.type)
		return false;
	frame->network = forget(at + header.len) & INNER_OFFSET_MASK;
	frame->type = forget(header.carries);
	if (frame->type == TYPE_ETHERNET) {
		frame->type = frame_u16(frame, frame->network + ETHER_ADDRS_LEN);
		frame->network += ETHER_LEN;
	}
	if (frame->type != TYPE_IPV4 && frame->type != TYPE_IPV6) {
		frame->meta_tag = 0;
		step_over_vlan_tags(frame);
		step_over_wrapper(frame);
	}
	frame->network = forget(frame->network) & INNER_OFFSET_MASK;
	frame->type = forget(frame->type);
	return true;
}

static __always_inline __u64 find_tunnel_end(struct frame *frame)
{
	struct packet packet = { .frame = frame };
	__u64 depth, len;

	walk_link(frame);
	if (frame->type != TYPE_IPV4 && frame->type != TYPE_IPV6)
		return 0;
#pragma nounroll
	for (depth = 0;; depth++) {
		walk_network(&packet);
		if (depth == TUNNEL_DEPTH_MAX || !step_into_tunnel(frame, &packet, !depth))
			break;
	}
	if (!depth)
		return 0;
	len = transport_len(&packet) + settings.inner_extra;
	if (KEEPS(DNS))
		len = max(len, keep_dns(&packet));
	if (KEEPS(ICMP_QUOTES))
		len = max(len, min(keep_icmp_quote(&packet), ICMP_ERROR_MAX));
	return frame->network + packet.ip_len + len;
}

/* Apart from capture(), which has neither stack nor verifier time to spare. */
static __noinline __u64 tunnel_end_tc(void *ctx, bool ethernet)
{
	return find_tunnel_end(&(struct frame){ .ctx = ctx, .ethernet = ethernet });
}

static __noinline __u64 tunnel_end_xdp(void *ctx)
{
	return find_tunnel_end(&(struct frame){ .ctx = ctx, .xdp = true, .ethernet = true });
}

/* The offset in the frame up to which a tunnel's packet is kept; 0 for any other packet. */
static __always_inline __u64 tunnel_end(const struct frame *frame)
{
	__u64 end;

	if (!KEEPS(INNER))
		return 0;
	end = frame->xdp ? tunnel_end_xdp(frame->ctx) : tunnel_end_tc(frame->ctx, frame->ethernet);
	return forget(min(end, TUNNEL_END_WHOLE));
}

#endif
