// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* What is decoded of ICMP only on request: its name, and the packet that an error quotes. */
#include <sys/param.h>

#include "error.h"
#include "ipv4.h"
#include "protocols.h"

const char *ipring_icmp_name(const struct ipring_packet *packet)
{
	static const char *const names[] = {
		[0] = "echo-reply",	      [3] = "unreachable",
		[4] = "source-quench",	      [5] = "redirect",
		[8] = "echo-request",	      [9] = "router-advertisement",
		[10] = "router-solicitation", [11] = "time-exceeded",
		[12] = "parameter-problem",   [13] = "timestamp-request",
		[14] = "timestamp-reply",     [15] = "info-request",
		[16] = "info-reply",	      [17] = "mask-request",
		[18] = "mask-reply",
	};

	if (!(packet->has & IPRING_HAS_ICMP) || packet->icmp.type >= ARRAY_SIZE(names))
		return NULL;
	return names[packet->icmp.type];
}

bool ipring_icmp_quote(const struct ipring_packet *packet, struct ipring_flow *quoted)
{
	struct ipring_packet inner;
	size_t len;
	const uint8_t *ip = ipring_payload(packet, &len);

	if (!(packet->has & IPRING_HAS_ICMP) || !IS_ICMP_ERROR(packet->icmp.type))
		return false;
	decode_inner(&inner, ip, len, MAX(len, IPV4_MAX_LEN));
	*quoted = (struct ipring_flow){ .src = inner.src,
					.dst = inner.dst,
					.sport = inner.sport,
					.dport = inner.dport,
					.proto = inner.proto,
					.has_ports = inner.has & IPRING_HAS_PORTS };
	return inner.has & IPRING_HAS_IP;
}
