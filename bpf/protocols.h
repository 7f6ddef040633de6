/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Constants of the network protocols, for both sides of the ring. */
#ifndef IPRING_PROTOCOLS_H
#define IPRING_PROTOCOLS_H

#define FRAME_MAX	262144
#define ETHER_ADDRS_LEN 12
#define ETHER_LEN	14
#define VLAN_TAG_LEN	4
#define VLAN_TAGS_MAX	2
#define VLAN_ID_MASK	0x0fff
#define IPV4_MIN_LEN	20
#define IPV4_HEADER_MAX 60
#define IPV4_MORE	0x2000
#define IPV4_OFFSET	0x1fff
#define TCP_MIN_LEN	20
#define TCP_HEADER_MAX	60
#define UDP_LEN		8
#define ICMP_LEN	8
#define TCP_FLAGS_AT	13
#define TCP_SYN		0x02
#define TCP_ACK		0x10
#define PORTS_LEN	4
#define SCTP_LEN	12
#define DNS_PORT	53
#define MDNS_PORT	5353
#define ESP_IN_UDP_PORT 4500

/* From a tunnel's UDP or GRE header to the innermost TCP header's end. Geneve's may be long. */
#define TUNNEL_HEADERS_MAX 400
/* IPv4, UDP, IPv6 and GRE. */
#define MAY_BE_TUNNEL(proto) ((proto) == 4 || (proto) == 17 || (proto) == 41 || (proto) == 47)

#define TYPE_IPV4	0x0800
#define TYPE_ARP	0x0806
#define TYPE_IPV6	0x86dd
#define TYPE_PPPOE	0x8864
#define TYPE_LENGTH_MAX 1500 /* up to here the field is IEEE 802.3's length, and LLC follows */
#define ARP_FIXED_LEN	8
#define ARP_LEN_MAX	64 /* InfiniBand's takes 56 */

/* After any VLAN tags, IP may lie behind one of these. */
#define PPPOE_LEN	 8 /* with PPP's protocol, its last two bytes */
#define PPPOE_SESSION_AT 2
#define PPPOE_LENGTH_AT	 4
#define PPP_PROTOCOL_LEN 2
#define PPP_IPV4	 0x0021
#define PPP_IPV6	 0x0057
#define MPLS_LABEL_LEN	 4
#define MPLS_LABELS_MAX	 8
#define MPLS_LABEL_SHIFT 12
#define MPLS_BOTTOM	 0x100
#define SNAP_LEN	 8	    /* with the LLC header; the EtherType is its last two bytes */
#define SNAP_START	 0xaaaa0300 /* then two more bytes of zeros */
#define LINK_HEADER_MAX \
	(ETHER_LEN + VLAN_TAGS_MAX * VLAN_TAG_LEN + MPLS_LABELS_MAX * MPLS_LABEL_LEN)

#define IPV6_LEN	     40
#define IPV6_NEXT_HEADER_AT  6
#define IPV6_EXTENSIONS_MAX  8
#define IPV6_HEADERS_MAX     (IPV6_LEN + 1024) /* with its extension headers */
#define IPV6_FRAGMENT_HEADER 44
#define IPV6_FRAGMENT_LEN    8
#define IPV6_MORE	     0x0001
#define IPV6_OFFSET	     0xfff8

/* Hop-by-hop options, routing, fragment, destination options. AH and ESP count as protocols. */
#define IS_IPV6_EXTENSION(next) ((next) == 0 || (next) == 43 || (next) == 44 || (next) == 60)
#define IS_ICMP6_ERROR(type)	((type) >= 1 && (type) <= 4)
#define HAS_ICMP6_TARGET(type)	((type) == 135 || (type) == 136)
#define IS_ICMP6_REDIRECT(type) ((type) == 137)
/* Neighbour discovery's target is part of the header. */
#define ICMP6_HEADER_LEN(type) \
	(ICMP_LEN + 16 * (HAS_ICMP6_TARGET(type) + 2 * IS_ICMP6_REDIRECT(type)))
#define IS_MPLS_TYPE(type) ((type) == 0x8847 || (type) == 0x8848)

/* Unreachable, source quench, redirect, time exceeded, parameter problem. */
#define IS_ICMP_ERROR(type) \
	((type) < 32 && (1 << 3 | 1 << 4 | 1 << 5 | 1 << 11 | 1 << 12) >> (type) & 1)
#define IS_ECHO_REQUEST(proto, type) \
	(((proto) == 1 && (type) == 8) || ((proto) == 58 && (type) == 128))
#define IS_ECHO_REPLY(proto, type) \
	(((proto) == 1 && (type) == 0) || ((proto) == 58 && (type) == 129))
#define IS_DNS_PORT(port)  ((port) == DNS_PORT || (port) == MDNS_PORT)
#define IS_VLAN_TYPE(type) ((type) == 0x8100 || (type) == 0x88a8 || (type) == 0x9100)

#endif
