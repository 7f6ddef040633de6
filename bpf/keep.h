/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * What to keep of a packet: its headers, or the snap length if that is more, or what a rule asks
 * for if that is more still. The loader reads the table of rules too, and derives from it the
 * trays' size, the short cut and the ring's overhang. So a new case is a row and its function, both
 * here.
 */
#ifndef IPRING_KEEP_H
#define IPRING_KEEP_H

#include "protocols.h"

#define QUOTED_TRANSPORT_LEN 8
#define HEADERS_MAX	     (IPV4_HEADER_MAX + TCP_HEADER_MAX)
#define ICMP_ERROR_MAX	     (IPV4_HEADER_MAX + ICMP_LEN + IPV4_HEADER_MAX + QUOTED_TRANSPORT_LEN)

/*
 * RULE(name, flag, function, most, traits)
 *
 * flag:     the flag of struct ipring_options that turns the rule on
 * function: how many bytes it wants of a packet, from the IP header on; 0 if it does not apply
 * most:     the limit of that; a function that asks for more gets this much
 */
#define KEEP_RULES(RULE)                                                                 \
	RULE(FRAGMENTS, IPRING_REASSEMBLE, keep_fragment, FRAME_MAX, RULE_BEATS_SNAPLEN) \
	RULE(DNS, IPRING_DNS, keep_dns, FRAME_MAX, RULE_FOR_PLAIN)                       \
	RULE(ICMP_QUOTES, IPRING_ICMP_QUOTES, keep_icmp_quote, ICMP_ERROR_MAX, 0)

enum rule_trait {
	RULE_BEATS_SNAPLEN = 1, /* it is on even if the user has given a snap length */
	RULE_FOR_PLAIN = 2,	/* it may apply to TCP or UDP that is not a fragment */
};

#define RULE_NUMBER(name, ...) KEEP_##name,
enum keep_rule { KEEP_RULES(RULE_NUMBER) KEEP_RULE_COUNT };

#ifdef __bpf__

#define KEEPS(name)	    (settings.keep_rules & 1 << KEEP_##name)
#define TCP_OFFSET_AT	    12
#define PLAIN_TRANSPORT_LEN (TCP_OFFSET_AT + 1)

struct packet {
	const struct frame *frame;
	const struct iphdr *ip;
	/* From capture_plain(): TCP or UDP, no IP options, PLAIN_TRANSPORT_LEN linear bytes of it.
	 */
	bool plain;
};

/* The 16 bits at an offset from the end of the IP header, or 0 past the end of the frame. */
static __always_inline __u64 transport_u16(const struct packet *packet, const __u64 offset)
{
	if (packet->plain && offset + 2 <= PLAIN_TRANSPORT_LEN)
		return bpf_ntohs(*(const __be16 *)((const __u8 *)(packet->ip + 1) + offset));
	return frame_u16(packet->frame,
			 packet->frame->network + ip_header_len(packet->ip->version_ihl) + offset);
}

static __always_inline bool is_later_fragment(const struct iphdr *ip)
{
	return ip->frag_off & bpf_htons(IPV4_OFFSET);
}

static __always_inline __u64 keep_fragment(const struct packet *packet)
{
	return is_fragment(packet->ip) ? FRAME_MAX : 0;
}

static __always_inline __u64 keep_dns(const struct packet *packet)
{
	const struct iphdr *ip = packet->ip;
	__u64 source, destination;

	if (!packet->plain &&
	    ((ip->protocol != IPPROTO_UDP && ip->protocol != IPPROTO_TCP) || is_later_fragment(ip)))
		return 0;
	source = transport_u16(packet, 0);
	destination = transport_u16(packet, 2);
	return IS_DNS_PORT(source) || IS_DNS_PORT(destination) ? FRAME_MAX : 0;
}

static __always_inline __u64 keep_icmp_quote(const struct packet *packet)
{
	const struct iphdr *ip = packet->ip;
	__u64 len = ip_header_len(ip->version_ihl), type;

	if (ip->protocol != IPPROTO_ICMP || len < IPV4_MIN_LEN || is_later_fragment(ip))
		return 0;
	type = transport_u16(packet, 0) >> 8;
	if (!IS_ICMP_ERROR(type))
		return 0;
	return len + ICMP_LEN + ip_header_len(transport_u16(packet, ICMP_LEN) >> 8) +
	       QUOTED_TRANSPORT_LEN;
}

/* The most that any rule wants of the packet, from the IP header on. */
static __always_inline __u64 rules_want(const struct packet *packet)
{
	__u64 wanted = 0, len;

#define ASK_RULE(name, flag, function, most, traits)                      \
	if ((!packet->plain || (traits)&RULE_FOR_PLAIN) && KEEPS(name)) { \
		len = function(packet);                                   \
		wanted = max(wanted, min(len, most));                     \
	}
	KEEP_RULES(ASK_RULE)
	return wanted;
}

static __always_inline __u64 tcp_header_len(__u64 offset_byte)
{
	return max((offset_byte >> 4) * 4, TCP_MIN_LEN);
}

/* The IP and transport headers' length, as far as the packet's own fields tell. */
static __always_inline __u64 headers_len(const struct packet *packet)
{
	const struct iphdr *ip = packet->ip;
	__u64 len = ip_header_len(ip->version_ihl);

	if (unlikely(len < IPV4_MIN_LEN))
		return IPV4_MIN_LEN;
	if (unlikely(is_later_fragment(ip)))
		return len;
	if (ip->protocol == IPPROTO_TCP)
		return len + tcp_header_len(transport_u16(packet, TCP_OFFSET_AT) >> 8);
	if (ip->protocol == IPPROTO_UDP || ip->protocol == IPPROTO_UDPLITE)
		return len + UDP_LEN;
	if (ip->protocol == IPPROTO_SCTP)
		return len + SCTP_LEN;
	if (ip->protocol == IPPROTO_ICMP)
		return len + ICMP_LEN;
	return len;
}

/* The link header carries the VLAN tags; otherwise it is left out unless asked for. */
static __always_inline __u64 link_to_keep(const struct frame *frame)
{
	if (frame->ethernet && (settings.keep_link || is_tagged(frame)))
		return link_header_len(frame);
	return 0;
}

/* The bytes to keep, link_len of link header included. Never more than settings.keep_max. */
static __always_inline __u64 bytes_to_keep(const struct packet *packet, __u64 link_len,
					   __u64 headers)
{
	__u64 keep = link_len + headers, wanted;

	if (settings.keep_rules) {
		wanted = rules_want(packet);
		keep = min(link_len + max(headers, wanted), FRAME_MAX);
	}
	if (settings.snaplen && settings.snaplen > keep)
		keep = settings.snaplen;
	return min(keep, link_len + packet->frame->length - packet->frame->network);
}

#endif /* __bpf__ */
#endif
