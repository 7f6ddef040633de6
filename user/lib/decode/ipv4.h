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

/* As decode_network() describes. */
void decode_ipv4(struct ipring_packet *packet);
