/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Where a packet has its MAC addresses. */
#include <ipring.h>

/* Whether the frame was kept with both of its MAC addresses. */
static inline bool has_link_addresses(const struct ipring_packet *packet)
{
	return packet->link_len && packet->frame_captured >= 12;
}

/* NULL if it was not kept. A Linux cooked header keeps this address, but not the destination's. */
static inline const uint8_t *source_mac(const struct ipring_packet *packet)
{
	if (packet->link_address_len == 6)
		return packet->link_address;
	return has_link_addresses(packet) ? packet->frame + 6 : NULL;
}
