/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include "ipring.h"

#define IPV4_MAX_LEN	 65535
#define IPV4_CHECKSUM_AT 10

static inline uint16_t fold_checksum(uint64_t sum)
{
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	return sum;
}

/*
 * Takes frame, frame_captured, frame_len, link_len and segments from the packet, and sets the
 * fields of the IP and transport headers. frame_captured is between link_len and frame_len.
 */
void decode_ipv4(struct ipring_packet *packet);

/* Decodes an IP packet that lies inside another. */
void decode_inner(struct ipring_packet *inner, const uint8_t *ip, uint32_t captured, uint32_t len);
