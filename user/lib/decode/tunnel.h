/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include "ipring.h"

/* Decodes the packets inside one, outermost first, and returns how many there are. */
unsigned int decode_tunnels(const struct ipring_packet *packet, uint32_t flags,
			    struct ipring_packet inner[IPRING_TUNNEL_DEPTH_MAX]);
