// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Decodes the IPv6 header and its extension headers, never reading past the captured bytes. */
#include "decode.h"

#include <netinet/icmp6.h>
#include <netinet/ip6.h>
#include <sys/param.h>

#include "transport.h"

#define PAYLOAD_LEN_MAX 65535
#define EXTENSION_UNIT	8
#define ICMP6_MIN_LEN	4
#define FLOW_LABEL_MASK 0xfffff

static uint32_t extension_len(uint8_t type, const uint8_t *header)
{
	return type == IPV6_FRAGMENT_HEADER ? IPV6_FRAGMENT_LEN : (header[1] + 1U) * EXTENSION_UNIT;
}

bool ipv6_next_extension(const struct ipring_packet *packet, struct extension *extension)
{
	uint32_t end = MIN(packet->ip_header_len, packet->captured);

	extension->named_at = extension->at ?: IPV6_NEXT_HEADER_AT;
	extension->at = extension->at ? extension->at + extension->len : IPV6_LEN;
	if (extension->at + EXTENSION_UNIT > end)
		return false;
	extension->type = packet->ip[extension->named_at];
	extension->len = extension_len(extension->type, packet->ip + extension->at);
	return extension->at + extension->len <= end;
}

const uint8_t *ipv6_find_option(const uint8_t *header, uint32_t len, uint8_t type, uint8_t data_len)
{
	uint32_t at = 2;

	while (at + 2 + data_len <= len) {
		if (header[at] == type && header[at + 1] == data_len)
			return header + at + 2;
		at += header[at] == IP6OPT_PAD1 ? 1 : 2 + header[at + 1];
	}
	return NULL;
}

/* A payload length of 0 marks a jumbogram, or a packet that offloads have made too long to tell. */
static uint32_t len_without_field(const struct ipring_packet *packet, uint32_t captured,
				  uint32_t wire_len)
{
	const uint8_t *header = packet->ip + IPV6_LEN, *jumbo = NULL;

	if (packet->proto == IPPROTO_HOPOPTS && captured >= IPV6_LEN + EXTENSION_UNIT)
		jumbo = ipv6_find_option(
			header, MIN(extension_len(IPPROTO_HOPOPTS, header), captured - IPV6_LEN),
			IP6OPT_JUMBO, sizeof(uint32_t));
	if (jumbo)
		return IPV6_LEN + MIN(load_be32(jumbo), UINT32_MAX - IPV6_LEN);
	if (packet->proto == IPPROTO_TCP || packet->segments > 1 ||
	    wire_len > IPV6_LEN + PAYLOAD_LEN_MAX)
		return wire_len;
	return IPV6_LEN;
}

/* Only the first that really fragments counts: what follows it is that datagram's content. */
static void decode_fragment_header(struct ipring_packet *packet, const uint8_t *header)
{
	uint16_t field = load_be16(header + 2);

	if (packet->len > IPV6_LEN + PAYLOAD_LEN_MAX)
		set_malformed(packet, "fragment header in a jumbogram");
	if (packet->more_fragments)
		return;
	packet->id = load_be32(header + 4);
	packet->more_fragments = field & IPV6_MORE;
	packet->fragment_offset = field & IPV6_OFFSET;
}

/* By RFC 8200, 4.1, and RFC 2675, 3. */
static void check_hop_by_hop(struct ipring_packet *packet, uint32_t at, uint32_t end)
{
	const uint8_t *jumbo =
		ipv6_find_option(packet->ip + at, end - at, IP6OPT_JUMBO, sizeof(uint32_t));

	if (at != IPV6_LEN)
		set_malformed(packet, "hop-by-hop header is not the first");
	else if (jumbo && load_be16(packet->ip + IPV6_PAYLOAD_LEN_AT))
		set_malformed(packet, "jumbo option beside a payload length");
	else if (jumbo && load_be32(jumbo) <= PAYLOAD_LEN_MAX)
		set_malformed(packet, "jumbo length below 65536");
}

/* Returns whether it reached the transport header. bpf/packet.h walks by the same limits. */
static __attribute__((noinline)) bool walk_extensions(struct ipring_packet *packet)
{
	for (int count = 0; IS_IPV6_EXTENSION(packet->proto); count++) {
		uint32_t at = packet->ip_header_len, end = at + EXTENSION_UNIT;
		const uint8_t *header = packet->ip + at;
		bool headers_end = false; /* as in any fragment but the first */

		if (count == IPV6_EXTENSIONS_MAX) {
			set_malformed(packet, "more than 8 extension headers");
			return false;
		}
		if (at + 2 <= packet->captured)
			end = at + extension_len(packet->proto, header);
		if (end > packet->len && !packet->more_fragments)
			set_malformed(packet, "truncated extension header");
		if (end > IPV6_HEADERS_MAX)
			set_malformed(packet, "extension headers longer than 1024 bytes");
		if (end > MIN(packet->captured, IPV6_HEADERS_MAX))
			return false;
		if (packet->proto == IPPROTO_HOPOPTS)
			check_hop_by_hop(packet, at, end);
		if (packet->proto == IPV6_FRAGMENT_HEADER) {
			decode_fragment_header(packet, header);
			headers_end = load_be16(header + 2) & IPV6_OFFSET;
		}
		packet->proto = header[0];
		packet->ip_header_len = end;
		if (headers_end) {
			if (packet->fragment_offset + packet->len - end > PAYLOAD_LEN_MAX)
				set_malformed(packet, "fragment ends past 65535 bytes");
			return false;
		}
	}
	return true;
}

/*
 * ICMPv6's header is 4 bytes (RFC 4443). Errors, echoes, MLD and neighbour discovery have 4 more,
 * but others, such as RPL's and multicast router discovery's, need not.
 */
static bool decode_short_icmp(struct ipring_packet *packet, struct transport l4)
{
	if (packet->proto != IPPROTO_ICMPV6 || l4.captured < ICMP6_MIN_LEN ||
	    packet->more_fragments || l4.bytes[0] <= ND_REDIRECT)
		return false;
	packet->has |= IPRING_HAS_ICMP;
	packet->l4_header_len = l4.len;
	packet->icmp.type = l4.bytes[0];
	packet->icmp.code = l4.bytes[1];
	packet->icmp.id = packet->icmp.seq = 0;
	return true;
}

void decode_ipv6(struct ipring_packet *packet)
{
	const uint8_t *ip = packet->frame + packet->link_len;
	uint32_t captured = packet->frame_captured - packet->link_len;
	uint32_t wire_len = packet->frame_len - packet->link_len;
	uint32_t first, second, len;
	struct transport l4;

	packet->family = AF_INET6;
	packet->malformed = NULL;
	packet->ip = ip;
	packet->l4_header_len = 0;
	if (unlikely(captured < IPV6_LEN || ip[0] >> 4 != 6)) {
		decode_without_header(packet, captured, wire_len, 6);
		return;
	}
	first = load_be32(ip);
	second = load_be32(ip + IPV6_PAYLOAD_LEN_AT);
	packet->has = IPRING_HAS_IP;
	packet->dscp = first >> 22 & 0x3f;
	packet->ecn = first >> 20 & 3;
	packet->flow_label = first & FLOW_LABEL_MASK;
	packet->proto = second >> 8;
	packet->ttl = second;
	packet->src = ip + 8;
	packet->dst = ip + 8 + IPV6_ADDRESS_LEN;
	packet->id = 0;
	packet->ip_header_len = IPV6_LEN;
	packet->fragment_offset = 0;
	packet->dont_fragment = packet->more_fragments = false;

	len = IPV6_LEN + (second >> 16);
	if (unlikely(len == IPV6_LEN))
		len = len_without_field(packet, captured, wire_len);
	if (unlikely(len > wire_len))
		packet->malformed = "IP length longer than the frame";
	else if (unlikely(packet->wrapper_len) && !packet->fragments)
		len = bound_by_pppoe(packet, len, IPV6_LEN);
	packet->len = len;
	packet->captured = MIN(captured, len);
	if (unlikely(IS_IPV6_EXTENSION(packet->proto)) && !walk_extensions(packet))
		return;
	l4 = (struct transport){ ip + packet->ip_header_len,
				 packet->captured - packet->ip_header_len,
				 len - packet->ip_header_len };
	if (likely(l4.len >= ICMP_LEN) || !decode_short_icmp(packet, l4))
		decode_transport(packet, IPPROTO_ICMPV6, l4);
}
