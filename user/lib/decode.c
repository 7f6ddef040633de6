// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Turns the bytes of a packet into the fields that a handler sees, never reading past them. */
#include "decode.h"

#include <netinet/in.h>

#include "record.h"
#include "util.h"

#define IPV4_DONT_FRAGMENT 0x4000
#define IPV4_MAX_LEN	   65535
#define TCP_MIN_LEN	   20
#define UDP_LEN		   8
#define ICMP_LEN	   8
#define SCTP_LEN	   12

/* What follows the IP header: len bytes on the wire, of which captured are at hand. */
struct transport {
	const uint8_t *bytes;
	uint32_t captured;
	uint32_t len;
};

/* The first fault is the one to report: the others tend to follow from it. */
static void set_malformed(struct ipring_packet *packet, const char *fault)
{
	if (!packet->malformed)
		packet->malformed = fault;
}

/* A header that the snap length or the end of a first fragment cuts is no fault of the packet. */
static inline bool has_header(struct ipring_packet *packet, struct transport l4, uint32_t size,
			      const char *fault)
{
	packet->l4_header_len = size;
	if (likely(l4.captured >= size))
		return true;
	if (l4.len < size && !packet->more_fragments)
		set_malformed(packet, fault);
	return false;
}

static inline void decode_ports(struct ipring_packet *packet, struct transport l4)
{
	if (unlikely(l4.captured < 4))
		return;
	packet->has |= IPRING_HAS_PORTS;
	packet->sport = load_be16(l4.bytes);
	packet->dport = load_be16(l4.bytes + 2);
}

static inline void decode_tcp(struct ipring_packet *packet, struct transport l4)
{
	uint32_t header_len;

	decode_ports(packet, l4);
	if (!has_header(packet, l4, TCP_MIN_LEN, "truncated TCP header"))
		return;
	packet->has |= IPRING_HAS_TCP;
	packet->tcp.seq = load_be32(l4.bytes + 4);
	packet->tcp.ack = load_be32(l4.bytes + 8);
	packet->tcp.flags = l4.bytes[13];
	packet->tcp.window = load_be16(l4.bytes + 14);
	header_len = (l4.bytes[12] >> 4) * 4;
	if (unlikely(header_len < TCP_MIN_LEN))
		set_malformed(packet, "TCP header length below 20");
	else
		has_header(packet, l4, header_len, "TCP header longer than the packet");
}

static inline void decode_udp(struct ipring_packet *packet, struct transport l4)
{
	decode_ports(packet, l4);
	if (!has_header(packet, l4, UDP_LEN, "truncated UDP header"))
		return;
	packet->has |= IPRING_HAS_UDP;
	packet->udp.len = load_be16(l4.bytes + 4);
	/* An offloaded packet's length field is set only when it is cut into segments. */
	if (likely(packet->udp.len == l4.len) || packet->segments > 1)
		return;
	if (packet->udp.len < UDP_LEN)
		set_malformed(packet, "UDP length below 8");
	else if (packet->udp.len > l4.len && !packet->more_fragments)
		set_malformed(packet, "UDP length longer than the packet");
}

static inline void decode_transport(struct ipring_packet *packet, struct transport l4)
{
	if (packet->proto == IPPROTO_TCP) {
		decode_tcp(packet, l4);
	} else if (packet->proto == IPPROTO_UDP) {
		decode_udp(packet, l4);
	} else if (packet->proto == IPPROTO_ICMP) {
		if (!has_header(packet, l4, ICMP_LEN, "truncated ICMP header"))
			return;
		packet->has |= IPRING_HAS_ICMP;
		packet->icmp.type = l4.bytes[0];
		packet->icmp.code = l4.bytes[1];
		packet->icmp.id = load_be16(l4.bytes + 4);
		packet->icmp.seq = load_be16(l4.bytes + 6);
	} else if (packet->proto == IPPROTO_SCTP) {
		decode_ports(packet, l4);
		has_header(packet, l4, SCTP_LEN, "truncated SCTP header");
	} else if (packet->proto == IPPROTO_UDPLITE) {
		decode_ports(packet, l4);
		has_header(packet, l4, UDP_LEN, "truncated UDP-Lite header");
	}
}

void decode_vlans(struct ipring_packet *packet)
{
	packet->vlan_count = 0;
	for (size_t at = ETHER_LEN; at < packet->link_len; at += VLAN_TAG_LEN)
		packet->vlan[packet->vlan_count++] = load_be16(packet->frame + at) & VLAN_ID_MASK;
}

void decode_ipv4(struct ipring_packet *packet)
{
	const uint8_t *ip = packet->frame + packet->link_len;
	uint32_t captured = packet->frame_captured - packet->link_len;
	uint32_t wire_len = packet->frame_len - packet->link_len;
	uint32_t header_len, len, fragment;

	packet->family = AF_INET;
	packet->malformed = NULL;
	packet->ip = ip;
	packet->l4_header_len = 0;
	if (unlikely(captured < IPV4_MIN_LEN || ip[0] >> 4 != 4)) {
		packet->has = 0;
		packet->captured = captured;
		packet->len = wire_len;
		packet->ip_header_len = IPV4_MIN_LEN;
		if (wire_len < IPV4_MIN_LEN)
			packet->malformed = "truncated IP header";
		else if (captured && ip[0] >> 4 != 4)
			packet->malformed = "IP version is not 4";
		return;
	}

	header_len = (ip[0] & 0xf) * 4;
	len = load_be16(ip + 2);
	fragment = load_be16(ip + 6);
	packet->has = IPRING_HAS_IP;
	packet->dscp = ip[1] >> 2;
	packet->ecn = ip[1] & 3;
	packet->id = load_be16(ip + 4);
	packet->dont_fragment = fragment & IPV4_DONT_FRAGMENT;
	packet->more_fragments = fragment & IPV4_MORE;
	packet->fragment_offset = (fragment & IPV4_OFFSET) * 8;
	packet->ttl = ip[8];
	packet->proto = ip[9];
	packet->src = ip + 12;
	packet->dst = ip + 16;
	packet->ip_header_len = header_len;

	/* Segmentation offload and BIG TCP leave the total length at 0. */
	if (unlikely(!len) && (packet->proto == IPPROTO_TCP || packet->segments > 1))
		len = wire_len;
	if (captured > len && len >= IPV4_MIN_LEN)
		captured = len;
	packet->len = len;
	packet->captured = captured;

	if (unlikely(header_len < IPV4_MIN_LEN || len < header_len)) {
		packet->ip_header_len = IPV4_MIN_LEN;
		packet->malformed = header_len < IPV4_MIN_LEN ? "IP header length below 20" :
								"IP length shorter than its header";
		return;
	}
	if (unlikely(len > wire_len))
		packet->malformed = "IP length longer than the frame";
	if (unlikely(packet->fragment_offset)) {
		if (packet->fragment_offset + len > IPV4_MAX_LEN)
			set_malformed(packet, "fragment ends past 65535 bytes");
		return;
	}
	if (likely(captured >= header_len))
		decode_transport(packet, (struct transport){ ip + header_len, captured - header_len,
							     len - header_len });
}

const uint8_t *ipring_payload(const struct ipring_packet *packet, size_t *len)
{
	size_t headers = (size_t)packet->ip_header_len + packet->l4_header_len;

	if (headers > packet->captured)
		headers = packet->captured;
	*len = packet->captured - headers;
	return packet->ip + headers;
}
