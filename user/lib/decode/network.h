/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Decodes whatever follows the link header, by its EtherType. */
#include "ipv4.h"
#include "ipv6.h"
#include "macros.h"
#include "other.h"
#include "protocols.h"

/*
 * Takes frame, frame_captured, frame_len, link_len, ethertype and segments from the packet, and
 * sets the other headers' fields. frame_captured is between link_len and frame_len.
 */
static inline void decode_network(struct ipring_packet *packet)
{
	if (likely(packet->ethertype == TYPE_IPV4))
		decode_ipv4(packet);
	else if (packet->ethertype == TYPE_IPV6)
		decode_ipv6(packet);
	else
		decode_other(packet);
}

/* Decodes a packet that lies inside another. */
static inline void decode_inner(struct ipring_packet *inner, uint16_t ethertype, const uint8_t *ip,
				uint32_t captured, uint32_t len)
{
	*inner = (struct ipring_packet){ .frame = ip,
					 .frame_captured = captured,
					 .frame_len = len,
					 .segments = 1,
					 .ethertype = ethertype };
	decode_network(inner);
}

/*
 * Whether a packet inside another is IP, and not payload that only begins as IP does: besides its
 * version, either its length fills the room that it has, or its header checksum is right. Random
 * bytes pass about twice in a million times.
 */
static inline bool is_proved_ip(const struct ipring_packet *inner, bool fills_room)
{
	return inner->has & IPRING_HAS_IP &&
	       (likely(fills_room) || ipring_ip_checksum(inner) == IPRING_CHECKSUM_GOOD);
}
