// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Verifies checksums, and tells those that a NIC is to finish from bad ones. */
#include <netinet/ip.h>

#include "decode.h"
#include "record.h"
#include "util.h"

#define VXLAN_LEN 8
#define VALID	  0xffff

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
	return packet->segments > 1 || (packet->len && !load_be16(packet->ip + 2));
}

enum ipring_checksum ipring_ip_checksum(const struct ipring_packet *packet)
{
	if (!(packet->has & IPRING_HAS_IP) || packet->captured < packet->ip_header_len ||
	    (packet->ip[0] & 0xf) * 4 != packet->ip_header_len)
		return IPRING_CHECKSUM_UNCHECKED;
	if (sum_of(packet->ip, packet->ip_header_len) == VALID)
		return IPRING_CHECKSUM_GOOD;
	return is_offloaded_packet(packet) ? IPRING_CHECKSUM_OFFLOADED : IPRING_CHECKSUM_BAD;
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

static enum ipring_checksum verify_transport(const struct ipring_packet *packet)
{
	const uint8_t *header = packet->ip + packet->ip_header_len;
	uint32_t len = packet->len - packet->ip_header_len;
	bool udp = packet->has & IPRING_HAS_UDP;
	uint32_t pseudo, field_at = udp ? 6 : 16;

	if (!(packet->has & (IPRING_HAS_TCP | IPRING_HAS_UDP | IPRING_HAS_ICMP)) ||
	    packet->more_fragments || packet->malformed ||
	    packet->captured < (uint32_t)packet->ip_header_len + packet->l4_header_len ||
	    (udp && !load_be16(header + field_at)))
		return IPRING_CHECKSUM_UNCHECKED;
	if (is_offloaded_packet(packet))
		return IPRING_CHECKSUM_OFFLOADED;
	if (packet->captured < packet->len)
		return IPRING_CHECKSUM_UNCHECKED;
	if (packet->has & IPRING_HAS_ICMP)
		return sum_of(header, len) == VALID ? IPRING_CHECKSUM_GOOD : IPRING_CHECKSUM_BAD;
	len = udp ? packet->udp.len : len;
	pseudo =
		sum_of(packet->src, 4) + sum_of(final_destination(packet), 4) + packet->proto + len;
	if (fold_checksum(pseudo + sum_of(header, len)) == VALID)
		return IPRING_CHECKSUM_GOOD;
	return load_be16(header + field_at) == fold_checksum(pseudo) ? IPRING_CHECKSUM_OFFLOADED :
								       IPRING_CHECKSUM_BAD;
}

enum ipring_checksum ipring_l4_checksum(const struct ipring_packet *packet)
{
	enum ipring_checksum verdict = verify_transport(packet);
	const uint32_t inner_at = VXLAN_LEN + ETHER_LEN;
	struct ipring_packet inner;
	const uint8_t *payload;
	size_t len;

	if (verdict != IPRING_CHECKSUM_BAD || !(packet->has & IPRING_HAS_UDP))
		return verdict;
	/* Linux sums a tunnel's packet as it will be once the NIC has finished the inner checksum.
	 */
	payload = ipring_payload(packet, &len);
	if (len <= inner_at)
		return verdict;
	decode_inner(&inner, payload + inner_at, len - inner_at, len - inner_at);
	return verify_transport(&inner) == IPRING_CHECKSUM_OFFLOADED ? IPRING_CHECKSUM_OFFLOADED :
								       verdict;
}

const char *ipring_checksum_name(enum ipring_checksum checksum)
{
	static const char *const names[] = { "unchecked", "good", "bad", "offloaded" };

	return checksum < ARRAY_SIZE(names) ? names[checksum] : NULL;
}
