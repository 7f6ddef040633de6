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

#define TYPE_ERSPAN	     0x88be /* types I and II */
#define TYPE_ERSPAN_III	     0x22eb
#define ERSPAN_II_LEN	     8
#define ERSPAN_III_LEN	     12
#define ERSPAN_SESSION	     0x3ff
#define ERSPAN_FRAME_TYPE    0x7c00 /* in type III's last word; 0 is Ethernet */
#define ERSPAN_FRAME_IS_IP   0x0800
#define ERSPAN_HAS_SUBHEADER 1
#define ERSPAN_SUBHEADER_LEN 8

#define IS_ERSPAN_TYPE(type) ((type) == TYPE_ERSPAN || (type) == TYPE_ERSPAN_III)
#define GRE_LEN(word)  \
	(GRE_MIN_LEN + \
	 4 * ((word) / GRE_CHECKSUM + (word) / GRE_KEY % 2 + (word) / GRE_SEQUENCE % 2))

#define GTP_PORT	   2152
#define GTP_MIN_LEN	   8
#define GTP_MAX_LEN	   260 /* as Geneve's */
#define GTP_KIND	   0xf8ff0000
#define GTP_G_PDU	   0x30ff0000 /* version 1, with a user's packet */
#define GTP_HAS_OPTIONAL   0x07000000 /* any of these flags brings all the optional fields */
#define GTP_HAS_EXTENSION  0x04000000
#define GTP_EXTENSIONS_MAX 4

enum { PROTO_IPV4 = 4, PROTO_UDP = 17, PROTO_IPV6 = 41, PROTO_GRE = 47 };

/* As enum ipring_tunnel. */
enum tunnel_type {
	TUNNEL_NONE,
	TUNNEL_VXLAN,
	TUNNEL_GENEVE,
	TUNNEL_GRE,
	TUNNEL_IPIP,
	TUNNEL_ERSPAN,
	TUNNEL_GTP,
};

struct tunnel_header {
	enum tunnel_type type;
	unsigned int len;
	unsigned int carries; /* an EtherType */
	unsigned int id_at;   /* of the word with its id; 0 if it has none */
};

/* Gives the four bytes at an offset in the tunnel's header, or 0 past the end of the packet. */
typedef unsigned int tunnel_word_fn(const void *source, unsigned int at);

/* What may follow this IP header, and any UDP header with this destination port. */
static inline __attribute__((__always_inline__)) enum tunnel_type
tunnel_type_of(unsigned int proto, unsigned int port, int udp_is_vxlan)
{
	if (proto == PROTO_UDP) {
		if (port == VXLAN_PORT || port == LINUX_VXLAN_PORT || udp_is_vxlan)
			return TUNNEL_VXLAN;
		if (port == GTP_PORT)
			return TUNNEL_GTP;
		return port == GENEVE_PORT ? TUNNEL_GENEVE : TUNNEL_NONE;
	}
	if (proto == PROTO_GRE)
		return TUNNEL_GRE;
	return proto == PROTO_IPV4 || proto == PROTO_IPV6 ? TUNNEL_IPIP : TUNNEL_NONE;
}

static inline __attribute__((__always_inline__)) unsigned int type_by_ip_version(unsigned int word)
{
	if (word >> 28 == 4)
		return TYPE_IPV4;
	return word >> 28 == 6 ? TYPE_IPV6 : 0;
}

/* Adds ERSPAN's header to that of GRE, whose first word is gre. */
static inline __attribute__((__always_inline__)) void read_erspan(struct tunnel_header *header,
								  unsigned int gre,
								  tunnel_word_fn *word_at,
								  const void *source)
{
	unsigned int version, last;

	header->type = TUNNEL_ERSPAN;
	header->id_at = 0;
	/* Type I has no header, and is told from type II by GRE's lack of a sequence number. */
	if (header->carries == TYPE_ERSPAN && !(gre & GRE_SEQUENCE)) {
		header->carries = TYPE_ETHERNET;
		return;
	}
	header->id_at = header->len;
	version = word_at(source, header->len) >> 28;
	if (version != 2) {
		header->len += ERSPAN_II_LEN;
		header->carries = version == 1 ? TYPE_ETHERNET : 0;
		return;
	}
	last = word_at(source, header->len + ERSPAN_III_LEN - 4);
	header->len += ERSPAN_III_LEN + (last & ERSPAN_HAS_SUBHEADER) * ERSPAN_SUBHEADER_LEN;
	if ((last & ERSPAN_FRAME_TYPE) == ERSPAN_FRAME_IS_IP)
		header->carries = type_by_ip_version(word_at(source, header->len));
	else
		header->carries = last & ERSPAN_FRAME_TYPE ? 0 : TYPE_ETHERNET;
}

/* 3GPP TS 29.281, 5. An extension begins with its length in words, and ends with the next's type.
 */
static inline __attribute__((__always_inline__)) void read_gtp(struct tunnel_header *header,
							       unsigned int first,
							       tunnel_word_fn *word_at,
							       const void *source)
{
	unsigned int len = first & GTP_HAS_OPTIONAL ? GTP_MIN_LEN + 4 : GTP_MIN_LEN;

	header->carries = 0;
	for (int count = 0; first & GTP_HAS_EXTENSION && word_at(source, len - 4) & 0xff; count++) {
		const unsigned int words = word_at(source, len) >> 24;

		len += 4 * words;
		if (!words || len > GTP_MAX_LEN || count == GTP_EXTENSIONS_MAX)
			return;
	}
	header->len = len;
	header->carries = type_by_ip_version(word_at(source, len));
}

/* word is the header's first four bytes. The type becomes TUNNEL_NONE if they do not fit it. */
static inline __attribute__((__always_inline__)) struct tunnel_header
read_tunnel_header(enum tunnel_type type, unsigned int proto, unsigned int word,
		   tunnel_word_fn *word_at, const void *source)
{
	struct tunnel_header header = { .type = type, .carries = word & 0xffff, .id_at = 4 };

	if (type == TUNNEL_VXLAN && word & VXLAN_HAS_VNI) {
		header.len = VXLAN_LEN;
		header.carries = TYPE_ETHERNET;
	} else if (type == TUNNEL_GENEVE && !(word >> 30)) {
		header.len = GENEVE_MIN_LEN + 4 * (word >> 24);
	} else if (type == TUNNEL_GRE && !(word & GRE_UNKNOWN)) {
		header.len = GRE_LEN(word);
		header.id_at = word & GRE_KEY ? GRE_MIN_LEN + 4 * (word / GRE_CHECKSUM) : 0;
		if (IS_ERSPAN_TYPE(header.carries))
			read_erspan(&header, word, word_at, source);
	} else if (type == TUNNEL_GTP && (word & GTP_KIND) == GTP_G_PDU) {
		read_gtp(&header, word, word_at, source);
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
