/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include "ipring.h"

#define IPV6_PAYLOAD_LEN_AT 4
#define IPV6_ADDRESS_LEN    16

/* As decode_network() describes. */
void decode_ipv6(struct ipring_packet *packet);

/* An extension header of a decoded packet. Offsets count from the IP header. */
struct extension {
	uint32_t at, len;
	uint32_t named_at; /* the byte that gives its type */
	uint8_t type;
};

/* Steps from a zeroed extension through those that decode_ipv6() took in, and that are captured. */
bool ipv6_next_extension(const struct ipring_packet *packet, struct extension *extension);

/* The data of the first option of this type and length in a hop-by-hop or destination header. */
const uint8_t *ipv6_find_option(const uint8_t *header, uint32_t len, uint8_t type,
				uint8_t data_len);
