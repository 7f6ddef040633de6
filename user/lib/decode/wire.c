// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Where a packet's payload lies, and what an offloaded packet becomes on the wire. */
#include "decode.h"

#include <netinet/in.h>
#include <sys/param.h>

#include "bytes.h"

#define JUMBO_HEADER_LEN 8

/* BIG TCP has a hop-by-hop header that only tells its length, and that no segment has. */
static uint32_t jumbo_header_len(const struct ipring_packet *packet)
{
	bool jumbo = packet->family == AF_INET6 && packet->ip_header_len > IPV6_LEN &&
		     packet->len > IPV6_LEN + UINT16_MAX &&
		     packet->ip[IPV6_NEXT_HEADER_AT] == IPPROTO_HOPOPTS;

	return jumbo ? JUMBO_HEADER_LEN : 0;
}

/* Whether an IP packet that can be offloaded begins at this offset, and fills the outer one. */
static bool decodes_at(const struct ipring_packet *outer, uint32_t at, struct ipring_packet *inner)
{
	const uint8_t *ip = outer->ip + at;
	unsigned int version = ip[0] >> 4;
	uint32_t len = outer->len - at;

	if (version != 4 && version != 6)
		return false;
	decode_inner(inner, version == 4 ? TYPE_IPV4 : TYPE_IPV6, ip, outer->captured - at, len);
	/* A length of 0 would fit anything, so it counts only where the field is too short. */
	if (len <= IPV4_MAX_LEN && !load_be16(ip + (version == 4 ? 2 : IPV6_PAYLOAD_LEN_AT)))
		return false;
	return inner->has & IPRING_HAS_IP && inner->len == len && !inner->fragment_offset &&
	       (inner->has & IPRING_HAS_TCP || MAY_BE_TUNNEL(inner->proto));
}

/*
 * Tunnels are many, and take any UDP port. So the inner packet is found by its own marks, above all
 * by its length, and not by the headers before it. Returns its offset, or 0 if there is none.
 */
static uint32_t find_inner(const struct ipring_packet *outer, struct ipring_packet *inner)
{
	uint32_t end = MIN(outer->captured, outer->ip_header_len + (uint32_t)TUNNEL_HEADERS_MAX);

	if (!MAY_BE_TUNNEL(outer->proto))
		return 0;
	for (uint32_t at = outer->ip_header_len + outer->l4_header_len; at + IPV4_MIN_LEN <= end;
	     at += 2)
		if (decodes_at(outer, at, inner))
			return at;
	return 0;
}

/* Sets *left_out to how many of these bytes no segment has. */
static uint32_t walk_headers(const struct ipring_packet *packet, uint32_t *left_out)
{
	struct ipring_packet layer, inner;
	uint32_t headers = 0, at;

	*left_out = jumbo_header_len(packet);
	for (layer = *packet; headers < TUNNEL_HEADERS_MAX && (at = find_inner(&layer, &inner));
	     layer = inner) {
		headers += at;
		*left_out += jumbo_header_len(&inner);
	}
	return headers + layer.ip_header_len + layer.l4_header_len;
}

uint32_t offloaded_headers_len(const struct ipring_packet *packet)
{
	uint32_t left_out;

	return walk_headers(packet, &left_out);
}

uint64_t ipring_wire_bytes(const struct ipring_packet *packet)
{
	/* A malformed packet may claim any length. */
	uint64_t bytes = packet->malformed ? packet->frame_len - packet->link_len : packet->len;
	uint32_t headers, left_out;

	if (packet->segments <= 1 || !(packet->has & IPRING_HAS_IP))
		return bytes;
	headers = walk_headers(packet, &left_out);
	return bytes - left_out + (packet->segments - 1ULL) * (headers - left_out);
}

const uint8_t *ipring_payload(const struct ipring_packet *packet, size_t *len)
{
	size_t headers = (size_t)packet->ip_header_len + packet->l4_header_len;

	if (headers > packet->captured)
		headers = packet->captured;
	*len = packet->captured - headers;
	return packet->ip + headers;
}
