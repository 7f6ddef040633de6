// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Turns the bytes of a packet into the fields that a handler sees, never reading past them. */
#include "ipv4.h"

#include <netinet/in.h>

#include "error.h"
#include "protocols.h"

#define IPV4_DONT_FRAGMENT 0x4000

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
static always_inline bool has_header(struct ipring_packet *packet, struct transport l4,
				     uint32_t size, const char *fault)
{
	packet->l4_header_len = size;
	if (likely(l4.captured >= size))
		return true;
	if (l4.len < size && !packet->more_fragments)
		set_malformed(packet, fault);
	return false;
}

static always_inline void decode_ports(struct ipring_packet *packet, struct transport l4)
{
	uint32_t ports;

	if (unlikely(l4.captured < sizeof(ports)))
		return;
	ports = load_be32(l4.bytes);
	packet->has |= IPRING_HAS_PORTS;
	packet->sport = ports >> 16;
	packet->dport = ports;
}

static always_inline void decode_tcp(struct ipring_packet *packet, struct transport l4)
{
	uint32_t seq, ack, control, header_len;

	decode_ports(packet, l4);
	if (!has_header(packet, l4, TCP_MIN_LEN, "truncated TCP header"))
		return;
	seq = load_be32(l4.bytes + 4);
	ack = load_be32(l4.bytes + 8);
	control = load_be32(l4.bytes + 12);
	packet->has |= IPRING_HAS_TCP;
	packet->tcp.seq = seq;
	packet->tcp.ack = ack;
	packet->tcp.flags = control >> 16;
	packet->tcp.window = control;
	header_len = (control >> 28) * 4;
	if (unlikely(header_len < TCP_MIN_LEN))
		set_malformed(packet, "TCP header length below 20");
	else
		has_header(packet, l4, header_len, "TCP header longer than the packet");
}

static always_inline void decode_udp(struct ipring_packet *packet, struct transport l4)
{
	decode_ports(packet, l4);
	if (!has_header(packet, l4, UDP_LEN, "truncated UDP header"))
		return;
	packet->has |= IPRING_HAS_UDP;
	packet->udp.len = load_be16(l4.bytes + 4);
	/* An offloaded packet's length field is set only when it is cut into segments. */
	if (likely(packet->udp.len == l4.len) || packet->segments > 1 || packet->len > IPV4_MAX_LEN)
		return;
	if (packet->udp.len < UDP_LEN)
		set_malformed(packet, "UDP length below 8");
	else if (packet->udp.len > l4.len && !packet->more_fragments)
		set_malformed(packet, "UDP length longer than the packet");
}

static always_inline void decode_transport(struct ipring_packet *packet, struct transport l4)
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

static void decode_vlans(struct ipring_packet *packet)
{
	for (size_t at = ETHER_LEN; at < packet->link_len; at += VLAN_TAG_LEN)
		packet->vlan[packet->vlan_count++] = load_be16(packet->frame + at) & VLAN_ID_MASK;
}

static always_inline void decode_ip_fields(struct ipring_packet *restrict packet,
					   const uint8_t *restrict ip, uint32_t header_len,
					   uint32_t fragment)
{
	/* Loads first, here and below: on many hosts a load cannot overtake an earlier store. */
	uint8_t tos = ip[1], ttl = ip[8], proto = ip[9];

	packet->id = load_be16(ip + 4);
	packet->has = IPRING_HAS_IP;
	packet->dscp = tos >> 2;
	packet->ecn = tos & 3;
	packet->dont_fragment = fragment & IPV4_DONT_FRAGMENT;
	packet->more_fragments = fragment & IPV4_MORE;
	packet->fragment_offset = (fragment & IPV4_OFFSET) * 8;
	packet->ttl = ttl;
	packet->proto = proto;
	packet->src = ip + 12;
	packet->dst = ip + 16;
	packet->ip_header_len = header_len;
}

static void decode_without_header(struct ipring_packet *packet, uint32_t captured,
				  uint32_t wire_len)
{
	packet->has = 0;
	packet->captured = captured;
	packet->len = wire_len;
	packet->ip_header_len = IPV4_MIN_LEN;
	packet->more_fragments = false;
	packet->fragment_offset = 0;
	if (wire_len < IPV4_MIN_LEN)
		packet->malformed = "truncated IP header";
	else if (captured && packet->ip[0] >> 4 != 4)
		packet->malformed = "IP version is not 4";
}

/* Anything but an untagged, unfragmented packet without IP options whose lengths agree. */
static __attribute__((noinline)) void decode_unusual(struct ipring_packet *packet,
						     uint32_t captured, uint32_t wire_len)
{
	const uint8_t *ip = packet->ip;
	uint32_t header_len, len;

	decode_vlans(packet);
	if (captured < IPV4_MIN_LEN || ip[0] >> 4 != 4) {
		decode_without_header(packet, captured, wire_len);
		return;
	}
	header_len = (ip[0] & 0xf) * 4;
	len = load_be16(ip + 2);
	decode_ip_fields(packet, ip, header_len, load_be16(ip + 6));

	/* Segmentation offload leaves the total length at 0, and so does BIG TCP in any tunnel. */
	if (!len &&
	    (packet->proto == IPPROTO_TCP || packet->segments > 1 || wire_len > IPV4_MAX_LEN))
		len = wire_len;
	if (captured > len && len >= IPV4_MIN_LEN)
		captured = len;
	packet->len = len;
	packet->captured = captured;

	if (header_len < IPV4_MIN_LEN || len < header_len) {
		packet->ip_header_len = IPV4_MIN_LEN;
		packet->malformed = header_len < IPV4_MIN_LEN ? "IP header length below 20" :
								"IP length shorter than its header";
		return;
	}
	if (len > wire_len)
		packet->malformed = "IP length longer than the frame";
	if (packet->fragment_offset && packet->fragment_offset + len > IPV4_MAX_LEN)
		set_malformed(packet, "fragment ends past 65535 bytes");
	if (!packet->fragment_offset && captured >= header_len)
		decode_transport(packet, (struct transport){ ip + header_len, captured - header_len,
							     len - header_len });
}

void decode_ipv4(struct ipring_packet *packet)
{
	const uint8_t *ip = packet->frame + packet->link_len;
	uint32_t captured = packet->frame_captured - packet->link_len;
	uint32_t wire_len = packet->frame_len - packet->link_len;
	uint32_t len, fragment;

	packet->family = AF_INET;
	packet->malformed = NULL;
	packet->ip = ip;
	packet->vlan_count = 0;
	packet->l4_header_len = 0;
	if (unlikely(captured < IPV4_MIN_LEN || packet->link_len > ETHER_LEN || ip[0] != 0x45)) {
		decode_unusual(packet, captured, wire_len);
		return;
	}
	len = load_be16(ip + 2);
	fragment = load_be16(ip + 6);
	if (unlikely(len < IPV4_MIN_LEN || len > wire_len ||
		     fragment & (IPV4_MORE | IPV4_OFFSET))) {
		decode_unusual(packet, captured, wire_len);
		return;
	}
	packet->len = len;
	packet->captured = captured = captured < len ? captured : len;
	decode_ip_fields(packet, ip, IPV4_MIN_LEN, fragment & IPV4_DONT_FRAGMENT);
	decode_transport(packet, (struct transport){ ip + IPV4_MIN_LEN, captured - IPV4_MIN_LEN,
						     len - IPV4_MIN_LEN });
}

void decode_inner(struct ipring_packet *inner, const uint8_t *ip, uint32_t captured, uint32_t len)
{
	*inner = (struct ipring_packet){
		.frame = ip, .frame_captured = captured, .frame_len = len, .segments = 1
	};
	decode_ipv4(inner);
}

const uint8_t *ipring_payload(const struct ipring_packet *packet, size_t *len)
{
	size_t headers = (size_t)packet->ip_header_len + packet->l4_header_len;

	if (headers > packet->captured)
		headers = packet->captured;
	*len = packet->captured - headers;
	return packet->ip + headers;
}
