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
