/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include "ipring.h"

/*
 * Takes frame, frame_captured, frame_len, link_len and segments from the packet, and sets the
 * fields of the VLAN, IP and transport headers. frame_captured is between link_len and frame_len.
 */
void decode_ipv4(struct ipring_packet *packet);
