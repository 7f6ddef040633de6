// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "transport.h"

const uint8_t *ipring_payload(const struct ipring_packet *packet, size_t *len)
{
	size_t headers = (size_t)packet->ip_header_len + packet->l4_header_len;

	if (headers > packet->captured)
		headers = packet->captured;
	*len = packet->captured - headers;
	return packet->ip + headers;
}
