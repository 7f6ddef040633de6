// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Steps through the options of the IPv4 and TCP headers, which have the same form, and IPv6's
 * extension headers. */
#include <errno.h>
#include <sys/param.h>

#include "decode.h"
#include "protocols.h"

/* IP and TCP agree on these. */
enum { OPTION_END, OPTION_PADDING };

/* Finds the option after the given one. start and end are offsets in the IP packet. */
static int next_option(const struct ipring_packet *packet, uint32_t start, uint32_t end,
		       struct ipring_option *option)
{
	uint32_t at = option->data ? option->data + option->len - packet->ip : start;
	uint32_t captured = MIN(end, packet->captured), len;

	while (at < captured && packet->ip[at] == OPTION_PADDING)
		at++;
	if (at >= captured || packet->ip[at] == OPTION_END)
		return 0;
	len = at + 1 < captured ? packet->ip[at + 1] : 2;
	if (len < 2 || at + len > end)
		return -EBADMSG;
	if (at + len > captured)
		return 0;
	*option = (struct ipring_option){ packet->ip + at + 2, len - 2, packet->ip[at] };
	return 1;
}

static int next_extension(const struct ipring_packet *packet, struct ipring_option *option)
{
	struct extension extension = { 0 };

	while (ipv6_next_extension(packet, &extension)) {
		const uint8_t *data = packet->ip + extension.at + 2;

		if (!option->data || data > option->data) {
			*option = (struct ipring_option){ data, MIN(extension.len - 2, UINT8_MAX),
							  extension.type };
			return 1;
		}
	}
	return 0;
}

int ipring_next_ip_option(const struct ipring_packet *packet, struct ipring_option *option)
{
	if (!(packet->has & IPRING_HAS_IP))
		return 0;
	if (packet->ethertype == TYPE_IPV6)
		return next_extension(packet, option);
	return next_option(packet, IPV4_MIN_LEN, packet->ip_header_len, option);
}

int ipring_next_tcp_option(const struct ipring_packet *packet, struct ipring_option *option)
{
	if (!(packet->has & IPRING_HAS_TCP))
		return 0;
	return next_option(packet, packet->ip_header_len + TCP_MIN_LEN,
			   packet->ip_header_len + packet->l4_header_len, option);
}
