// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Names for numbers, fixed here so that output does not depend on the host's /etc/protocols. */
#include "error.h"
#include "ipring.h"

const char *ipring_proto_name(uint8_t proto)
{
	static const char *const names[UINT8_MAX + 1] = {
		[1] = "icmp",	[2] = "igmp",	[4] = "ipip",	[6] = "tcp",	   [17] = "udp",
		[33] = "dccp",	[41] = "ipv6",	[46] = "rsvp",	[47] = "gre",	   [50] = "esp",
		[51] = "ah",	[88] = "eigrp", [89] = "ospf",	[103] = "pim",	   [108] = "ipcomp",
		[112] = "vrrp", [115] = "l2tp", [132] = "sctp", [136] = "udplite", [137] = "mpls",
	};

	return names[proto];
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

	if (!(packet->has & IPRING_HAS_ICMP) || packet->icmp.type >= ARRAY_SIZE(names))
		return NULL;
	return names[packet->icmp.type];
}

const char *ipring_hook_name(enum ipring_hook hook)
{
	static const char *const names[] = {
		[IPRING_HOOK_AUTO] = "auto",
		[IPRING_HOOK_TCX] = "tcx",
		[IPRING_HOOK_CLSACT] = "clsact",
		[IPRING_HOOK_XDP] = "xdp",
		[IPRING_HOOK_XDP_GENERIC] = "xdp-generic",
		[IPRING_HOOK_XDP_FORCED] = "xdp-forced",
	};

	return hook < ARRAY_SIZE(names) ? names[hook] : NULL;
}

const char *ipring_version(void)
{
	return IPRING_VERSION;
}
