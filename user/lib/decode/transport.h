/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * Decodes the header that follows the IP header, for any version of IP. It is all inline, because
 * every packet passes through here.
 */
#include <netinet/in.h>

#include "bytes.h"
#include "ipring.h"
#include "protocols.h"

/* What follows the IP header: len bytes on the wire, of which captured are at hand. */
struct transport {
	const uint8_t *bytes;
	uint32_t captured;
	uint32_t len;
};

/* PPP discards what lies beyond PPPoE's length, whatever length the IP header claims. */
static inline uint32_t bound_by_pppoe(const struct ipring_packet *packet, uint32_t len,
				      uint32_t header_len)
{
	uint32_t stated;

	if (likely(!packet->wrapper_len) || packet->wrapper_type != TYPE_PPPOE ||
	    packet->segments > 1)
		return len;
	stated = load_be16(packet->wrapper + PPPOE_LENGTH_AT);
	if (stated < PPP_PROTOCOL_LEN + header_len || len < stated - PPP_PROTOCOL_LEN)
		return len;
	return stated - PPP_PROTOCOL_LEN;
}

/* The first fault is the one to report: the others tend to follow from it. */
static inline void set_malformed(struct ipring_packet *packet, const char *fault)
{
	if (!packet->malformed)
		packet->malformed = fault;
}

/* For a packet too short for an IP header, or with another version than its EtherType says. */
static inline void decode_without_header(struct ipring_packet *packet, uint32_t captured,
					 uint32_t wire_len, unsigned int version)
{
	packet->has = 0;
	packet->captured = captured;
	packet->len = wire_len;
	packet->ip_header_len = version == 4 ? IPV4_MIN_LEN : IPV6_LEN;
	packet->more_fragments = false;
	packet->fragment_offset = 0;
	if (wire_len < packet->ip_header_len)
		packet->malformed = "truncated IP header";
	else if (captured && packet->ip[0] >> 4 != version)
		packet->malformed = version == 4 ? "IP version is not 4" : "IP version is not 6";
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
	if (likely(packet->udp.len == l4.len) || packet->segments > 1 || packet->len > UINT16_MAX)
		return;
	if (packet->udp.len < UDP_LEN)
		set_malformed(packet, "UDP length below 8");
	else if (packet->udp.len > l4.len && !packet->more_fragments)
		set_malformed(packet, "UDP length longer than the packet");
}

static always_inline void decode_icmp(struct ipring_packet *packet, struct transport l4)
{
	if (!has_header(packet, l4, ICMP_LEN, "truncated ICMP header"))
		return;
	packet->has |= IPRING_HAS_ICMP;
	packet->icmp.type = l4.bytes[0];
	packet->icmp.code = l4.bytes[1];
	packet->icmp.id = load_be16(l4.bytes + 4);
	packet->icmp.seq = load_be16(l4.bytes + 6);
	if (packet->proto == IPPROTO_ICMPV6)
		has_header(packet, l4, ICMP6_HEADER_LEN(packet->icmp.type),
			   "truncated ICMP header");
}

/* The caller has set proto, len, segments and more_fragments. icmp is its version's protocol. */
static always_inline void decode_transport(struct ipring_packet *packet, uint8_t icmp,
					   struct transport l4)
{
	if (packet->proto == IPPROTO_TCP) {
		decode_tcp(packet, l4);
	} else if (packet->proto == IPPROTO_UDP) {
		decode_udp(packet, l4);
	} else if (packet->proto == icmp) {
		decode_icmp(packet, l4);
	} else if (packet->proto == IPPROTO_SCTP) {
		decode_ports(packet, l4);
		has_header(packet, l4, SCTP_LEN, "truncated SCTP header");
	} else if (packet->proto == IPPROTO_UDPLITE) {
		decode_ports(packet, l4);
		has_header(packet, l4, UDP_LEN, "truncated UDP-Lite header");
	}
}
