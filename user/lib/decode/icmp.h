/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include "ipring.h"

/* Decodes the packet that an ICMP error is about. Returns false if there is none. */
bool decode_icmp_quote(const struct ipring_packet *packet, struct ipring_packet *quoted);
