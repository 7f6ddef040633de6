/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include "ipring.h"

enum { DNS_NAME_BAD = -1, DNS_NAME_CUT = -2 };

/*
 * Spells the name that begins at start into text, which has room for NS_MAXDNAME bytes. Returns how
 * many bytes the name takes at start, DNS_NAME_CUT if the message ends first, or DNS_NAME_BAD.
 */
int dns_read_name(const struct ipring_dns *dns, const uint8_t *start, char *text);
