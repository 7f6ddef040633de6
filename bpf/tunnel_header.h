/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Reads the header of a tunnel, for both sides of the ring. */
#ifndef IPRING_TUNNEL_HEADER_H
#define IPRING_TUNNEL_HEADER_H

#include "protocols.h"

#define TUNNEL_DEPTH_MAX 3

#define VXLAN_PORT	 4789
#define LINUX_VXLAN_PORT 8472
#define VXLAN_LEN	 8
#define VXLAN_HAS_VNI	 0x08000000
#define VXLAN_RESERVED	 0x77b70000 /* not those of the group policy extension */
#define GENEVE_RESERVED	 0x003f0000
#define GENEVE_PORT	 6081
#define GENEVE_MIN_LEN	 8
#define GRE_MIN_LEN	 4
#define GRE_CHECKSUM	 0x80000000
#define GRE_KEY		 0x20000000
#define GRE_SEQUENCE	 0x10000000
#define GRE_UNKNOWN	 0x4c070000 /* RFC 2784: routing, or any version but 0 */
#define GRE_RESERVED	 0x4fff0000
#define TYPE_ETHERNET	 0x6558

enum { PROTO_IPV4 = 4, PROTO_UDP = 17, PROTO_IPV6 = 41, PROTO_GRE = 47 };

/* As enum ipring_tunnel. */
enum tunnel_type { TUNNEL_NONE, TUNNEL_VXLAN, TUNNEL_GENEVE, TUNNEL_GRE, TUNNEL_IPIP };

struct tunnel_header {
	enum tunnel_type type;
	unsigned int len;
	unsigned int carries; /* an EtherType */
	unsigned int id_at;   /* 0 if it has no id */
};

/* What may follow this IP header, and any UDP header with this destination port. */
static inline __attribute__((__always_inline__)) enum tunnel_type
tunnel_type_of(unsigned int proto, unsigned int port, int udp_is_vxlan)
{
	if (proto == PROTO_UDP) {
		if (port == VXLAN_PORT || port == LINUX_VXLAN_PORT || udp_is_vxlan)
			return TUNNEL_VXLAN;
		return port == GENEVE_PORT ? TUNNEL_GENEVE : TUNNEL_NONE;
	}
	if (proto == PROTO_GRE)
		return TUNNEL_GRE;
	return proto == PROTO_IPV4 || proto == PROTO_IPV6 ? TUNNEL_IPIP : TUNNEL_NONE;
}

/* word is the header's first four bytes. The type becomes TUNNEL_NONE if they do not fit it. */
static inline __attribute__((__always_inline__)) struct tunnel_header
read_tunnel_header(enum tunnel_type type, unsigned int proto, unsigned int word)
{
	struct tunnel_header header = { .type = type, .carries = word & 0xffff, .id_at = 4 };

	if (type == TUNNEL_VXLAN && word & VXLAN_HAS_VNI) {
		header.len = VXLAN_LEN;
		header.carries = TYPE_ETHERNET;
	} else if (type == TUNNEL_GENEVE && !(word >> 30)) {
		header.len = GENEVE_MIN_LEN + 4 * (word >> 24);
	} else if (type == TUNNEL_GRE && !(word & GRE_UNKNOWN)) {
		header.len = GRE_MIN_LEN + 4 * (word / GRE_CHECKSUM);
		header.id_at = word & GRE_KEY ? header.len : 0;
		header.len += 4 * (word / GRE_KEY % 2 + word / GRE_SEQUENCE % 2);
	} else if (type == TUNNEL_IPIP) {
		header.carries = proto == PROTO_IPV4 ? TYPE_IPV4 : TYPE_IPV6;
		header.id_at = 0;
	} else {
		header.type = TUNNEL_NONE;
	}
	if (header.carries <= TYPE_LENGTH_MAX)
		header.type = TUNNEL_NONE;
	return header;
}

#endif
