/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include "ipring.h"

/* Where the headers end that each segment of an offloaded IP packet has, counted from packet->ip.
 */
uint32_t offloaded_headers_len(const struct ipring_packet *packet);
