// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Decodes and checks the IPv4 header, never reading past the captured bytes. */
#include "decode.h"

#include <netinet/in.h>

#include "bytes.h"
#include "protocols.h"
#include "transport.h"

#define IPV4_DONT_FRAGMENT 0x4000

static always_inline void decode_ip_fields(struct ipring_packet *restrict packet,
					   const uint8_t *restrict ip, uint32_t header_len,
					   uint32_t fragment)
{
	/* Read before writing: on many CPUs a load has to wait for the stores before it. */
	uint8_t tos = ip[1], ttl = ip[8], proto = ip[9];

	packet->id = load_be16(ip + 4);
	packet->has = IPRING_HAS_IP;
	packet->dscp = tos >> 2;
	packet->ecn = tos & 3;
	packet->dont_fragment = fragment & IPV4_DONT_FRAGMENT;
	packet->more_fragments = fragment & IPV4_MORE;
	packet->fragment_offset = (fragment & IPV4_OFFSET) * 8;
	packet->ttl = ttl;
	packet->proto = proto;
	packet->src = ip + 12;
	packet->dst = ip + 16;
	packet->ip_header_len = header_len;
}

/* Anything but an unfragmented packet without IP options or wrapper, whose lengths agree. */
static __attribute__((noinline)) void decode_unusual(struct ipring_packet *packet,
						     uint32_t captured, uint32_t wire_len)
{
	const uint8_t *ip = packet->ip;
	uint32_t header_len, len;

	if (captured < IPV4_MIN_LEN || ip[0] >> 4 != 4) {
		decode_without_header(packet, captured, wire_len, 4);
		return;
	}
	header_len = (ip[0] & 0xf) * 4;
	len = load_be16(ip + 2);
	decode_ip_fields(packet, ip, header_len, load_be16(ip + 6));

	/* Segmentation offload leaves the total length at 0, and so does BIG TCP in any tunnel. */
	if (!len &&
	    (packet->proto == IPPROTO_TCP || packet->segments > 1 || wire_len > IPV4_MAX_LEN))
		len = wire_len;
	if (len <= wire_len && !packet->fragments)
		len = bound_by_pppoe(packet, len, header_len);
	if (captured > len && len >= IPV4_MIN_LEN)
		captured = len;
	packet->len = len;
	packet->captured = captured;

	if (header_len < IPV4_MIN_LEN || len < header_len) {
		packet->ip_header_len = IPV4_MIN_LEN;
		if (header_len < IPV4_MIN_LEN)
			packet->malformed = "IP header length below 20";
		else
			packet->malformed = "IP length shorter than its header";
		return;
	}
	if (len > wire_len)
		packet->malformed = "IP length longer than the frame";
	if (packet->fragment_offset && packet->fragment_offset + len > IPV4_MAX_LEN)
		set_malformed(packet, "fragment ends past 65535 bytes");
	if (!packet->fragment_offset && captured >= header_len)
		decode_transport(packet, IPPROTO_ICMP,
				 (struct transport){ ip + header_len, captured - header_len,
						     len - header_len });
}

void decode_ipv4(struct ipring_packet *packet)
{
	const uint8_t *ip = packet->frame + packet->link_len;
	uint32_t captured = packet->frame_captured - packet->link_len;
	uint32_t wire_len = packet->frame_len - packet->link_len;
	uint32_t len, fragment;

	packet->family = AF_INET;
	packet->malformed = NULL;
	packet->ip = ip;
	packet->l4_header_len = 0;
	if (unlikely(captured < IPV4_MIN_LEN || ip[0] != 0x45 || packet->wrapper_len)) {
		decode_unusual(packet, captured, wire_len);
		return;
	}
	len = load_be16(ip + 2);
	fragment = load_be16(ip + 6);
	if (unlikely(len < IPV4_MIN_LEN || len > wire_len ||
		     fragment & (IPV4_MORE | IPV4_OFFSET))) {
		decode_unusual(packet, captured, wire_len);
		return;
	}
	packet->len = len;
	packet->captured = captured = captured < len ? captured : len;
	decode_ip_fields(packet, ip, IPV4_MIN_LEN, fragment & IPV4_DONT_FRAGMENT);
	decode_transport(packet, IPPROTO_ICMP,
			 (struct transport){ ip + IPV4_MIN_LEN, captured - IPV4_MIN_LEN,
					     len - IPV4_MIN_LEN });
}
