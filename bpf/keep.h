/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * What to keep of a packet: its headers, or the snap length if that is more, or what a rule asks
 * for if that is more still. The loader reads the table of rules too, and derives from it the
 * per-CPU buffers' size, the fast path and the ring's overhang. So a new case is a row and its
 * function, both here.
 */
#ifndef IPRING_KEEP_H
#define IPRING_KEEP_H

#include "hello.h"
#include "protocols.h"

#define QUOTED_TRANSPORT_LEN 8
/* The ICMP header and the quoted headers. A longer chain of IPv6's is cut off. */
#define ICMP_ERROR_MAX 256

/*
 * RULE(name, flag, function, most, traits)
 *
 * flag:     the flag of struct ipring_options that turns the rule on
 * function: how many bytes it wants of a packet, after the IP header; 0 if it does not apply
 * most:     the limit of that; a function that asks for more gets this much
 */
#define KEEP_RULES(RULE)                                                                        \
	RULE(FRAGMENTS, IPRING_REASSEMBLE, keep_fragment, FRAME_MAX, RULE_BEATS_SNAPLEN)        \
	RULE(DNS, IPRING_DNS, keep_dns, FRAME_MAX, RULE_IN_FAST_PATH)                           \
	RULE(ICMP_QUOTES, IPRING_ICMP_QUOTES, keep_icmp_quote, ICMP_ERROR_MAX, 0)               \
	RULE(INNER, IPRING_TUNNELS, keep_inner_headers, FRAME_MAX, RULE_BEATS_SNAPLEN)          \
	RULE(NAMES, IPRING_NAMES, keep_nothing, TCP_HEADER_MAX + HELLO_MAX, RULE_BEATS_SNAPLEN) \
	RULE(TUNNELS, IPRING_TUNNEL_HEADERS, keep_tunnel_headers, TUNNEL_HEADERS_MAX, 0)

enum rule_trait {
	RULE_BEATS_SNAPLEN = 1, /* it is on even if the user has given a snap length */
	RULE_IN_FAST_PATH = 2,	/* it may apply to TCP or UDP that is not a fragment */
};

#define RULE_NUMBER(name, ...) KEEP_##name,
enum keep_rule { KEEP_RULES(RULE_NUMBER) KEEP_RULE_COUNT };

/* The rules whose packets the kernel lets past the filter, for the reader to judge. */
#define READER_FILTERS (1 << KEEP_FRAGMENTS | 1 << KEEP_INNER)

#ifdef __bpf__

#define KEEPS(name) (settings.keep_rules & 1 << KEEP_##name)

/* For bytes that are not for the handler to see: names.h adds them after the rules. */
static __always_inline __u64 keep_nothing(const struct packet *packet)
{
	(void)packet;
	return 0;
}

static __always_inline __u64 keep_fragment(const struct packet *packet)
{
	return packet->fragment ? FRAME_MAX : 0;
}

static __always_inline __u64 keep_dns(const struct packet *packet)
{
	__u64 source, destination;

	if (!packet->fast && packet->protocol != IPPROTO_UDP && packet->protocol != IPPROTO_TCP)
		return 0;
	source = transport_u16(packet, 0);
	destination = transport_u16(packet, 2);
	return IS_DNS_PORT(source) || IS_DNS_PORT(destination) ? FRAME_MAX : 0;
}

static __always_inline __u64 keep_icmp_quote(const struct packet *packet)
{
	struct packet quoted = { .frame = packet->frame };
	__u64 type;

	if (packet->protocol != IPPROTO_ICMP && packet->protocol != IPPROTO_ICMPV6)
		return 0;
	type = transport_u16(packet, 0) >> 8;
	if (packet->protocol == IPPROTO_ICMP && IS_ICMP_ERROR(type))
		quoted.ip_len = ip_header_len(transport_u16(packet, ICMP_LEN) >> 8);
	else if (WANTS(FAMILY_IPV6) && packet->protocol == IPPROTO_ICMPV6 && IS_ICMP6_ERROR(type))
		walk_ipv6(&quoted, packet->frame->network + packet->ip_len + ICMP_LEN);
	else
		return 0;
	return ICMP_LEN + quoted.ip_len + QUOTED_TRANSPORT_LEN;
}

static __always_inline __u64 keep_inner_headers(const struct packet *packet)
{
	const __u64 start = packet->frame->network + packet->ip_len;

	if (packet->tunnel_end == TUNNEL_END_WHOLE)
		return FRAME_MAX;
	return packet->tunnel_end > start ? packet->tunnel_end - start : 0;
}

static __always_inline __u64 keep_tunnel_headers(const struct packet *packet)
{
	if (packet->tunnel_end)
		return 0;
	return is_offloaded(packet->frame) && MAY_BE_TUNNEL(packet->protocol) ? TUNNEL_HEADERS_MAX :
										0;
}

/*
 * The most that any rule wants of the packet, after the IP header. The verifier
 * cannot afford to follow each combination of the rules' answers.
 */
static __always_inline __u64 rules_want(const struct packet *packet)
{
	__u64 wanted = 0, len;

#define ASK_RULE(name, flag, function, most, traits)                          \
	if ((!packet->fast || (traits) & RULE_IN_FAST_PATH) && KEEPS(name)) { \
		len = function(packet);                                       \
		wanted = forget_wide(max(wanted, min(len, most)));            \
	}
	KEEP_RULES(ASK_RULE)
	return wanted;
}

static __always_inline __u64 tcp_header_len(__u64 offset_byte)
{
	return max((offset_byte >> 4) * 4, TCP_MIN_LEN);
}

/* The transport header's length, as far as the packet's own fields tell. */
static __always_inline __u64 transport_len(const struct packet *packet)
{
	if (packet->protocol == IPPROTO_TCP)
		return tcp_header_len(transport_u16(packet, TCP_OFFSET_AT) >> 8);
	if (packet->protocol == IPPROTO_UDP || packet->protocol == IPPROTO_UDPLITE)
		return UDP_LEN;
	if (packet->protocol == IPPROTO_SCTP)
		return SCTP_LEN;
	if (packet->protocol == IPPROTO_ICMP)
		return ICMP_LEN;
	if (WANTS(FAMILY_IPV6) && packet->protocol == IPPROTO_ICMPV6) {
		__u64 type = transport_u16(packet, 0) >> 8;

		return ICMP6_HEADER_LEN(type);
	}
	return 0;
}

/* The link header is left out unless it is asked for, has tags, or has a frame's only addresses. */
static __always_inline __u64 link_to_keep(const struct frame *frame)
{
	if (frame->ethernet && (settings.keep_link || has_tag_or_encap(frame) ||
				family_of_type(frame->type) == FAMILY_OTHER))
		return link_header_len(frame);
	return 0;
}

/* The bytes to keep, link_len of link header included. Never more than settings.keep_max. */
static __always_inline __u64 bytes_to_keep(const struct packet *packet, __u64 link_len,
					   __u64 headers)
{
	__u64 keep = link_len + headers, wanted;

	if (settings.keep_rules) {
		wanted = packet->ip_len + rules_want(packet);
		keep = min(link_len + max(headers, wanted), FRAME_MAX);
	}
	if (settings.snaplen && settings.snaplen > keep)
		keep = settings.snaplen;
	return min(keep, link_len + packet->frame->length - packet->frame->network);
}

#endif /* __bpf__ */
#endif
