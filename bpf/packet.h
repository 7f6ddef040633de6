/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Walks the IP header of either version, so that all above it is the same for both. */
#ifndef IPRING_PACKET_H
#define IPRING_PACKET_H

#define TCP_OFFSET_AT 12

struct packet {
	const struct frame *frame;
	/* Only from capture_fast(): UDP_LEN linear bytes of TCP or UDP. */
	const __u8 *linear_transport;
	bool fast;
	bool fragment;
	__u64 ip_len;	  /* of the IP header, with options or extension headers */
	__u64 protocol;	  /* of the header that follows; IPPROTO_NONE if none does */
	__u64 tunnel_end; /* from tunnel.h, or TUNNEL_END_WHOLE for the end of the frame */
	__u64 innermost;  /* from tunnel.h too */
};

#define TUNNEL_END_WHOLE 0xffff

/* The 16 bits at an offset from the end of the IP header, or 0 past the end of the frame. */
static __always_inline __u64 transport_u16(const struct packet *packet, const __u64 offset)
{
	if (packet->fast && offset + 2 <= UDP_LEN)
		return bpf_ntohs(*(const __be16 *)(packet->linear_transport + offset));
	return frame_u16(packet->frame, packet->frame->network + packet->ip_len + offset);
}

static __always_inline void walk_ipv4(struct packet *packet, const struct iphdr *ip)
{
	packet->ip_len = ip_header_len(ip->version_ihl);
	packet->protocol = ip->protocol;
	packet->fragment = is_fragment(ip);
	if (unlikely(packet->ip_len < IPV4_MIN_LEN)) {
		packet->ip_len = IPV4_MIN_LEN;
		packet->protocol = IPPROTO_NONE;
	}
	/* ICMPv6 is not decoded in IPv4, so none of it is header. */
	if (unlikely(ip->frag_off & bpf_htons(IPV4_OFFSET)) ||
	    unlikely(packet->protocol == IPPROTO_ICMPV6))
		packet->protocol = IPPROTO_NONE;
}

/* Of the IPv6 header at this offset in the frame. It stops short of a chain beyond the limits. */
static __always_inline void walk_ipv6(struct packet *packet, __u64 start)
{
	__u64 next = frame_u32(packet->frame, start + IPV6_NEXT_HEADER_AT - 2) >> 8 & 0xff;
	__u64 len = IPV6_LEN, fragment = 0;

#pragma nounroll
	for (int count = 0; count < IPV6_EXTENSIONS_MAX && IS_IPV6_EXTENSION(next); count++) {
		__u64 word = frame_u32(packet->frame, start + len);
		__u64 size = ((word >> 16 & 0xff) + 1) * 8;

		if (next == IPV6_FRAGMENT_HEADER) {
			size = IPV6_FRAGMENT_LEN;
			fragment |= word & (IPV6_OFFSET | IPV6_MORE);
		}
		if (len + size > IPV6_HEADERS_MAX) {
			len += 2; /* as far as its length, from which the reader names the fault */
			break;
		}
		next = forget(fragment & IPV6_OFFSET ? IPPROTO_NONE : word >> 24);
		len = forget(len + size);
		fragment = forget(fragment);
	}
	packet->ip_len = forget(len) & 0x7ff;
	packet->protocol = forget(next == IPPROTO_ICMP ? IPPROTO_NONE : next);
	packet->fragment = fragment;
}

/* What is not IP has no header that is kept, except ARP, which is nothing else. */
static __always_inline void walk_other(struct packet *packet)
{
	const struct frame *frame = packet->frame;
	__u64 sizes;

	packet->protocol = IPPROTO_NONE;
	packet->ip_len = 0;
	if (frame->type != TYPE_ARP)
		return;
	sizes = frame_u32(frame, frame->network + 4);
	packet->ip_len =
		min(ARP_FIXED_LEN + 2 * ((sizes >> 24) + (sizes >> 16 & 0xff)), ARP_LEN_MAX);
}

#endif
