// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* What is decoded of ICMP only on request: its name, a neighbour's address, and the packet that an
 * error quotes. */
#include "decode.h"

#include <netinet/ip_icmp.h>
#include <string.h>
#include <sys/param.h>

static bool is_icmp6(const struct ipring_packet *packet)
{
	return packet->ethertype == TYPE_IPV6;
}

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
	static const char *const names6[] = {
		[1] = "unreachable",
		[2] = "packet-too-big",
		[3] = "time-exceeded",
		[4] = "parameter-problem",
		[128] = "echo-request",
		[129] = "echo-reply",
		[130] = "listener-query",
		[131] = "listener-report",
		[132] = "listener-done",
		[133] = "router-solicitation",
		[134] = "router-advertisement",
		[135] = "neighbor-solicitation",
		[136] = "neighbor-advertisement",
		[137] = "redirect",
		[143] = "listener-report-v2",
	};
	uint8_t type = packet->icmp.type;

	if (!(packet->has & IPRING_HAS_ICMP))
		return NULL;
	if (is_icmp6(packet))
		return type < ARRAY_SIZE(names6) ? names6[type] : NULL;
	return type < ARRAY_SIZE(names) ? names[type] : NULL;
}

const uint8_t *ipring_icmp_target(const struct ipring_packet *packet)
{
	uint32_t at = packet->ip_header_len + ICMP_LEN;

	if (!(packet->has & IPRING_HAS_ICMP))
		return NULL;
	/* IPv4's redirect has the better router in the last bytes of its header. */
	if (!is_icmp6(packet) && packet->icmp.type == ICMP_REDIRECT && at <= packet->captured)
		return packet->ip + at - sizeof(struct in_addr);
	if (packet->l4_header_len <= ICMP_LEN || at + IPV6_ADDRESS_LEN > packet->captured)
		return NULL;
	return packet->ip + at;
}

bool decode_icmp_quote(const struct ipring_packet *packet, struct ipring_packet *quoted)
{
	size_t len;
	const uint8_t *ip = ipring_payload(packet, &len);

	if (!(packet->has & IPRING_HAS_ICMP) ||
	    !(is_icmp6(packet) ? IS_ICMP6_ERROR(packet->icmp.type) :
				 IS_ICMP_ERROR(packet->icmp.type)))
		return false;
	decode_inner(quoted, packet->ethertype, ip, len, MAX(len, IPV4_MAX_LEN));
	if (!(quoted->has & IPRING_HAS_IP))
		return false;
	/* Most quotes are cut, and IPv6 has no checksum. But an error goes to the quoted source. */
	return !memcmp(quoted->src, packet->dst, is_icmp6(packet) ? IPV6_ADDRESS_LEN : 4) ||
	       is_proved_ip(quoted, quoted->len == packet->len - (ip - packet->ip));
}

bool ipring_icmp_quote(const struct ipring_packet *packet, struct ipring_flow *quoted)
{
	struct ipring_packet inner;

	if (!decode_icmp_quote(packet, &inner))
		return false;
	*quoted = (struct ipring_flow){ .src = inner.src,
					.dst = inner.dst,
					.sport = inner.sport,
					.dport = inner.dport,
					.proto = inner.proto,
					.has_ports = inner.has & IPRING_HAS_PORTS };
	return true;
}
