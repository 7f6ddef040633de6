/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Fills in a packet's fields from its network header on. */
#include "ipring.h"
#include "macros.h"
#include "protocols.h"

/* ipv4.c */

#define IPV4_MAX_LEN	 65535
#define IPV4_CHECKSUM_AT 10

static inline uint16_t fold_checksum(uint64_t sum)
{
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	return sum;
}

/* As decode_network() describes. */
void decode_ipv4(struct ipring_packet *packet);

/* ipv6.c */

#define IPV6_PAYLOAD_LEN_AT 4
#define IPV6_ADDRESS_LEN    16

/* As decode_network() describes. */
void decode_ipv6(struct ipring_packet *packet);

/* An extension header of a decoded packet. Offsets count from the IP header. */
struct extension {
	uint32_t at, len;
	uint32_t named_at; /* the byte that gives its type */
	uint8_t type;
};

/* Steps from a zeroed extension through those that decode_ipv6() took in, and that are captured. */
bool ipv6_next_extension(const struct ipring_packet *packet, struct extension *extension);

/* The data of the first option of this type and length in a hop-by-hop or destination header. */
const uint8_t *ipv6_find_option(const uint8_t *header, uint32_t len, uint8_t type,
				uint8_t data_len);

/* other.c */

/* A frame that is not IP, as decode_network() describes. */
void decode_other(struct ipring_packet *packet);

/* icmp.c */

/* Decodes the packet that an ICMP error is about. Returns false if there is none. */
bool decode_icmp_quote(const struct ipring_packet *packet, struct ipring_packet *quoted);

/* dns.c */

enum { DNS_NAME_BAD = -1, DNS_NAME_CUT = -2 };

/*
 * Spells the name that begins at start into text, which has room for NS_MAXDNAME bytes. Returns how
 * many bytes the name takes at start, DNS_NAME_CUT if the message ends first, or DNS_NAME_BAD.
 */
int dns_read_name(const struct ipring_dns *dns, const uint8_t *start, char *text);

/* tunnel.c */

/* Decodes the packets inside one, outermost first, and returns how many there are. */
unsigned int decode_tunnels(const struct ipring_packet *packet, uint32_t flags,
			    struct ipring_packet inner[IPRING_TUNNEL_DEPTH_MAX]);

/* wire.c */

/* Where the headers of each segment of an offloaded IP packet end, counted from packet->ip. */
uint32_t offloaded_headers_len(const struct ipring_packet *packet);

/* Decodes whatever follows the link header, by its EtherType. */

/*
 * Takes frame, frame_captured, frame_len, link_len, ethertype and segments from the packet, and
 * sets the other headers' fields. frame_captured is between link_len and frame_len.
 */
static inline void decode_network(struct ipring_packet *packet)
{
	if (likely(packet->ethertype == TYPE_IPV4))
		decode_ipv4(packet);
	else if (packet->ethertype == TYPE_IPV6)
		decode_ipv6(packet);
	else
		decode_other(packet);
}

/* Decodes a packet that lies inside another. */
static inline void decode_inner(struct ipring_packet *inner, uint16_t ethertype, const uint8_t *ip,
				uint32_t captured, uint32_t len)
{
	*inner = (struct ipring_packet){ .frame = ip,
					 .frame_captured = captured,
					 .frame_len = len,
					 .segments = 1,
					 .ethertype = ethertype };
	decode_network(inner);
}

/*
 * Whether a packet inside another is IP, and not payload that only begins as IP does: besides its
 * version, either its length fills the room that it has, or its header checksum is right. Random
 * bytes pass about twice in a million times.
 */
static inline bool is_proved_ip(const struct ipring_packet *inner, bool fills_room)
{
	return inner->has & IPRING_HAS_IP &&
	       (likely(fills_room) || ipring_ip_checksum(inner) == IPRING_CHECKSUM_GOOD);
}
