/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Constants of the network protocols, for both sides of the ring. */
#ifndef IPRING_PROTOCOLS_H
#define IPRING_PROTOCOLS_H

#define FRAME_MAX	262144
#define ETHER_ADDRS_LEN 12
#define ETHER_LEN	14
#define VLAN_TAG_LEN	4
#define VLAN_TAGS_MAX	2
#define LINK_HEADER_MAX (ETHER_LEN + VLAN_TAGS_MAX * VLAN_TAG_LEN)
#define VLAN_ID_MASK	0x0fff
#define IPV4_MIN_LEN	20
#define IPV4_HEADER_MAX 60
#define IPV4_MORE	0x2000
#define IPV4_OFFSET	0x1fff
#define TCP_MIN_LEN	20
#define TCP_HEADER_MAX	60
#define UDP_LEN		8
#define ICMP_LEN	8
#define SCTP_LEN	12
#define DNS_PORT	53
#define MDNS_PORT	5353

/* Unreachable, source quench, redirect, time exceeded, parameter problem. */
#define IS_ICMP_ERROR(type) \
	((type) < 32 && (1 << 3 | 1 << 4 | 1 << 5 | 1 << 11 | 1 << 12) >> (type)&1)
#define IS_DNS_PORT(port)  ((port) == DNS_PORT || (port) == MDNS_PORT)
#define IS_VLAN_TYPE(type) ((type) == 0x8100 || (type) == 0x88a8 || (type) == 0x9100)

#endif
