// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Verifies checksums, and tells those that a NIC is to finish from bad ones. */
#include <netinet/ip.h>
#include <sys/param.h>

#include "bytes.h"
#include "decode.h"
#include "protocols.h"
#include "tunnel_header.h"

#define TCP_CHECKSUM_AT	    16
#define UDP_CHECKSUM_AT	    6
#define HOME_ADDRESS_OPTION 0xc9
#define ROUTING_FIXED_LEN   8
#define VALID		    0xffff

enum { ROUTING_SOURCE = 0, ROUTING_MOBILE = 2, ROUTING_SEGMENTS = 4 };

static uint16_t sum_of(const uint8_t *bytes, size_t len)
{
	uint64_t sums[2] = { 0 }, word, tail = 0;

	for (; len >= sizeof(word); bytes += sizeof(word), len -= sizeof(word)) {
		memcpy(&word, bytes, sizeof(word));
		sums[0] += (uint32_t)word;
		sums[1] += word >> 32;
	}
	memcpy(&tail, bytes, len);
	/* The sum is the same in either byte order (RFC 1071). */
	return be16toh(fold_checksum(sums[0] + sums[1] + (uint32_t)tail + (tail >> 32)));
}

/* A file does not tell of GSO or GRO, except by a total length of 0. */
static bool is_offloaded_packet(const struct ipring_packet *packet)
{
	if (packet->segments > 1)
		return true;
	/* Other protocols' jumbograms are real packets. */
	if (packet->ethertype == TYPE_IPV6)
		return packet->proto == IPPROTO_TCP && !load_be16(packet->ip + IPV6_PAYLOAD_LEN_AT);
	return packet->len && !load_be16(packet->ip + 2);
}

/* Other systems leave a field at 0 for the NIC. From the wire, such a packet is simply bad. */
static bool is_left_at_zero(const struct ipring_packet *packet, const uint8_t *field)
{
	return !load_be16(field) && packet->direction != IPRING_IN;
}

static bool awaits_ip_checksum(const struct ipring_packet *packet)
{
	const uint8_t *field = packet->ip + IPV4_CHECKSUM_AT;

	/* An unfinished transport checksum shows that even an incoming packet met no NIC. */
	return is_left_at_zero(packet, field) ||
	       (!load_be16(field) && ipring_l4_checksum(packet) == IPRING_CHECKSUM_OFFLOADED);
}

enum ipring_checksum ipring_ip_checksum(const struct ipring_packet *packet)
{
	if (!(packet->has & IPRING_HAS_IP) || packet->ethertype == TYPE_IPV6 ||
	    packet->captured < packet->ip_header_len ||
	    (packet->ip[0] & 0xf) * 4 != packet->ip_header_len)
		return IPRING_CHECKSUM_UNCHECKED;
	if (sum_of(packet->ip, packet->ip_header_len) == VALID)
		return IPRING_CHECKSUM_GOOD;
	if (is_offloaded_packet(packet) || awaits_ip_checksum(packet))
		return IPRING_CHECKSUM_OFFLOADED;
	return IPRING_CHECKSUM_BAD;
}

/* With a source route under way, the header's destination is only the next hop. */
static const uint8_t *final_destination(const struct ipring_packet *packet)
{
	struct ipring_option option = { 0 };

	while (ipring_next_ip_option(packet, &option) > 0)
		if ((option.kind == IPOPT_LSRR || option.kind == IPOPT_SSRR) && option.len >= 5 &&
		    option.data[0] <= option.len + 2)
			return option.data + option.len - 4;
	return packet->dst;
}

/* NULL if a routing header of an unknown type hides it. */
static const uint8_t *routed_destination(const uint8_t *header, uint32_t len)
{
	uint8_t type = header[2];

	if (len < ROUTING_FIXED_LEN + IPV6_ADDRESS_LEN)
		return NULL;
	if (type == ROUTING_SEGMENTS)
		return header + ROUTING_FIXED_LEN;
	return type == ROUTING_SOURCE || type == ROUTING_MOBILE ? header + len - IPV6_ADDRESS_LEN :
								  NULL;
}

/* The addresses' share of the pseudo-header. Returns false if they cannot be told. */
static bool sum_addresses(const struct ipring_packet *packet, uint32_t *sum)
{
	const uint8_t *src = packet->src, *dst = packet->dst;
	struct extension extension = { 0 };

	if (packet->ethertype != TYPE_IPV6) {
		*sum = sum_of(src, 4) + sum_of(final_destination(packet), 4);
		return true;
	}
	while (ipv6_next_extension(packet, &extension)) {
		const uint8_t *header = packet->ip + extension.at;
		uint8_t segments_left = header[3];

		if (extension.type == IPPROTO_ROUTING && segments_left)
			dst = routed_destination(header, extension.len);
		if (extension.type == IPPROTO_DSTOPTS)
			src = ipv6_find_option(header, extension.len, HOME_ADDRESS_OPTION, IPV6_ADDRESS_LEN) ?:
				      src;
	}
	if (dst)
		*sum = sum_of(src, IPV6_ADDRESS_LEN) + sum_of(dst, IPV6_ADDRESS_LEN);
	return dst;
}

/* The checksum field of the TCP or UDP header at l4, if an IP header of header_len precedes it. */
static const uint8_t *inner_field(const uint8_t *l4, uint32_t header_len)
{
	const uint8_t *ip = l4 - header_len;
	uint8_t proto = 0;

	if (header_len == IPV6_LEN && *ip >> 4 == 6)
		proto = ip[6];
	else if (header_len != IPV6_LEN && *ip == 0x45)
		proto = ip[9];
	if (proto == IPPROTO_TCP)
		return l4 + TCP_CHECKSUM_AT;
	if (proto == IPPROTO_UDP)
		return l4 + UDP_CHECKSUM_AT;
	return NULL;
}

/*
 * Linux sums a UDP tunnel's packet as it will be once the NIC has finished the inner checksum: the
 * inner segment will then add up to the complement of what its field holds now.
 */
static bool awaits_inner_checksum(const uint8_t *udp, uint32_t len, uint32_t pseudo)
{
	for (uint32_t at = UDP_LEN + IPV4_MIN_LEN; at < MIN(len, TUNNEL_HEADERS_MAX); at += 2) {
		for (uint32_t header_len = IPV4_MIN_LEN; header_len <= MIN(at, IPV6_LEN);
		     header_len *= 2) {
			const uint8_t *field = inner_field(udp + at, header_len);

			if (field && field + 2 <= udp + len &&
			    fold_checksum(pseudo + sum_of(udp, at) + (uint16_t)~load_be16(field)) ==
				    VALID)
				return true;
		}
	}
	return false;
}

/* In IPv6 only a tunnel's UDP may go without (RFC 8200, 8.1). VXLAN takes any port. */
static bool may_omit_checksum(const struct ipring_packet *packet)
{
	size_t len;
	const uint8_t *payload = ipring_payload(packet, &len);

	return packet->ethertype == TYPE_IPV4 || tunnel_type_of(PROTO_UDP, packet->dport, false) ||
	       (len >= VXLAN_LEN && load_be32(payload) == VXLAN_HAS_VNI);
}

enum ipring_checksum ipring_l4_checksum(const struct ipring_packet *packet)
{
	const uint8_t *header = packet->ip + packet->ip_header_len;
	uint32_t len = packet->len - packet->ip_header_len;
	bool udp = packet->has & IPRING_HAS_UDP;
	uint32_t pseudo, field_at = udp ? UDP_CHECKSUM_AT : TCP_CHECKSUM_AT;

	if (!(packet->has & (IPRING_HAS_TCP | IPRING_HAS_UDP | IPRING_HAS_ICMP)) ||
	    packet->more_fragments || packet->malformed ||
	    packet->captured < (uint32_t)packet->ip_header_len + packet->l4_header_len)
		return IPRING_CHECKSUM_UNCHECKED;
	if (udp && !load_be16(header + field_at) && may_omit_checksum(packet))
		return IPRING_CHECKSUM_UNCHECKED;
	if (is_offloaded_packet(packet))
		return IPRING_CHECKSUM_OFFLOADED;
	if (packet->captured < packet->len)
		return IPRING_CHECKSUM_UNCHECKED;
	if (packet->proto == IPPROTO_ICMP)
		return sum_of(header, len) == VALID ? IPRING_CHECKSUM_GOOD : IPRING_CHECKSUM_BAD;
	if (udp && packet->len <= IPV4_MAX_LEN)
		len = packet->udp.len;
	if (!sum_addresses(packet, &pseudo))
		return IPRING_CHECKSUM_UNCHECKED;
	pseudo += packet->proto + len;
	if (fold_checksum(pseudo + sum_of(header, len)) == VALID)
		return IPRING_CHECKSUM_GOOD;
	if (packet->has & IPRING_HAS_ICMP)
		return IPRING_CHECKSUM_BAD;
	if (load_be16(header + field_at) == fold_checksum(pseudo) ||
	    is_left_at_zero(packet, header + field_at) ||
	    (udp && awaits_inner_checksum(header, len, pseudo)))
		return IPRING_CHECKSUM_OFFLOADED;
	return IPRING_CHECKSUM_BAD;
}

const char *ipring_checksum_name(enum ipring_checksum checksum)
{
	static const char *const names[] = { "unchecked", "good", "bad", "offloaded" };

	return checksum < ARRAY_SIZE(names) ? names[checksum] : NULL;
}
