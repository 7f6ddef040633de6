// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Names of IP protocols, fixed here so that output does not depend on the host's /etc/protocols. */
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
