// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Names of protocols, fixed here so that output does not depend on the host's /etc/protocols. */
#include "ipring.h"
#include "macros.h"
#include "protocols.h"

const char *ipring_proto_name(uint8_t proto)
{
	static const char *const names[UINT8_MAX + 1] = {
		[1] = "icmp",	  [2] = "igmp",	  [4] = "ipip",	  [6] = "tcp",	  [17] = "udp",
		[33] = "dccp",	  [41] = "ipv6",  [46] = "rsvp",  [47] = "gre",	  [50] = "esp",
		[51] = "ah",	  [58] = "icmp6", [88] = "eigrp", [89] = "ospf",  [103] = "pim",
		[108] = "ipcomp", [112] = "vrrp", [115] = "l2tp", [132] = "sctp", [136] = "udplite",
		[137] = "mpls",
	};

	return names[proto];
}

const char *ipring_ethertype_name(uint16_t ethertype)
{
	static const struct {
		uint16_t type;
		const char *name;
	} names[] = {
		{ TYPE_ARP, "arp" },  { TYPE_IPV4, "ip" },  { TYPE_IPV6, "ip6" },
		{ 0x0842, "wol" },    { 0x8035, "rarp" },   { 0x8100, "vlan" },
		{ 0x8808, "pause" },  { 0x8809, "slow" },   { 0x8847, "mpls" },
		{ 0x8848, "mpls" },   { 0x8863, "pppoed" }, { TYPE_PPPOE, "pppoes" },
		{ 0x888e, "eapol" },  { 0x88a8, "vlan" },   { 0x88cc, "lldp" },
		{ 0x88e5, "macsec" }, { 0x88f7, "ptp" },    { 0x8902, "cfm" },
		{ 0x8906, "fcoe" },   { 0x8915, "roce" },   { 0x9000, "loopback" },
	};

	if (ethertype <= TYPE_LENGTH_MAX)
		return "llc";
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (names[i].type == ethertype)
			return names[i].name;
	return NULL;
}
