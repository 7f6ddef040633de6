// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "bench.h"

#include <net/ethernet.h>
#include <netinet/icmp6.h>
#include <netinet/ip.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <stddef.h>
#include <string.h>
#include <sys/param.h>

#include "macros.h"

/* Both are the flows' own: 198.18.0.0/15 is set aside for benchmarks. */
#define CLIENT_NET 0xc6120000
#define SERVER_NET 0xc6130000

#define VXLAN_PORT 4789
#define VLAN_ID	   100

static unsigned int transport_offset(const struct frame_kind *kind)
{
	unsigned int offset = ETH_HLEN + sizeof(struct iphdr) + extra_header_len(kind->family);

	if (kind->family == BENCH_IPV6 && kind->later_fragment)
		offset += sizeof(struct ip6_frag);
	return offset;
}

unsigned int headers_len(const struct frame_kind *kind)
{
	if (kind->later_fragment)
		return transport_offset(kind);
	switch (kind->proto) {
	case IPPROTO_TCP:
		return transport_offset(kind) + sizeof(struct tcphdr) + kind->tcp_options_len;
	case IPPROTO_UDP:
		return transport_offset(kind) + sizeof(struct udphdr);
	case IPPROTO_ICMP:
	case IPPROTO_ICMPV6:
		return transport_offset(kind) + sizeof(struct icmphdr);
	default:
		return transport_offset(kind);
	}
}

/* Host order. */
struct endpoints {
	uint32_t source, destination;
};

static struct endpoints endpoints_of(const struct frame_kind *kind, uint32_t flow)
{
	uint32_t client = CLIENT_NET | (flow * 40503 & 0xffff);
	uint32_t server = SERVER_NET | (scramble(flow) & 0xff00) | flow >> 16;

	if (kind->reply)
		return (struct endpoints){ server, client };
	return (struct endpoints){ client, server };
}

/* In 2001:2::/48, which is set aside for benchmarks. */
static struct in6_addr ipv6_address(uint32_t host)
{
	return (struct in6_addr){ .s6_addr32 = { htonl(0x20010002), htonl(host >> 16),
						 htonl(scramble(host)), htonl(host) } };
}

static void put_ipv6_header(uint8_t *to, const struct frame_kind *kind, uint32_t flow,
			    uint32_t number)
{
	struct endpoints ends = endpoints_of(kind, flow);
	struct ip6_hdr ip = { .ip6_src = ipv6_address(ends.source),
			      .ip6_dst = ipv6_address(ends.destination) };

	ip.ip6_flow = htonl(6 << 28 | (scramble(flow) & 0xfffff));
	ip.ip6_plen = htons(kind->size - ETH_HLEN - sizeof(ip));
	ip.ip6_nxt = kind->proto;
	ip.ip6_hlim = 64;
	if (kind->later_fragment) {
		const struct ip6_frag fragment = { .ip6f_nxt = kind->proto,
						   .ip6f_offlg = htons(8),
						   .ip6f_ident = htonl(number) };

		memcpy(to + sizeof(ip), &fragment, sizeof(fragment));
		ip.ip6_nxt = IPPROTO_FRAGMENT;
	}
	memcpy(to, &ip, sizeof(ip));
}

static void put_ipv4_header(uint8_t *to, const struct frame_kind *kind, uint32_t flow,
			    uint32_t number)
{
	struct endpoints ends = endpoints_of(kind, flow);
	struct iphdr ip = { .version = 4,
			    .ihl = 5,
			    .tot_len = htons(kind->size - ETH_HLEN),
			    .id = htons(number),
			    .frag_off = htons(kind->later_fragment ? 1 : IP_DF),
			    .ttl = 64,
			    .protocol = kind->proto,
			    .saddr = htonl(ends.source),
			    .daddr = htonl(ends.destination) };
	uint16_t words[sizeof(ip) / 2];
	uint32_t sum = 0;

	memcpy(words, &ip, sizeof(ip));
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		sum += words[i];
	ip.check = ~(sum % 0xffff);
	memcpy(to, &ip, sizeof(ip));
}

/* Timestamps where they fit, as on most connections, and padding. */
static void fill_tcp_options(uint8_t *to, size_t len)
{
	static const uint8_t timestamps[TCPOLEN_TSTAMP_APPA] = { TCPOPT_NOP, TCPOPT_NOP,
								 TCPOPT_TIMESTAMP,
								 TCPOLEN_TIMESTAMP };

	memset(to, TCPOPT_NOP, len);
	if (len >= sizeof(timestamps))
		memcpy(to, timestamps, sizeof(timestamps));
}

static void put_transport(uint8_t *to, const struct frame_kind *kind, struct flow flow,
			  uint32_t number)
{
	uint16_t client = htons(32768 + flow.port % CLIENT_PORTS), server = htons(kind->port);
	uint16_t source = kind->reply ? server : client;
	uint16_t destination = kind->reply ? client : server;

	if (kind->proto == IPPROTO_TCP) {
		struct tcphdr tcp = { .th_sport = source,
				      .th_dport = destination,
				      .th_seq = htonl(scramble(flow.hosts) + number),
				      .th_ack = htonl(scramble(flow.hosts + 1)),
				      .th_off = 5 + kind->tcp_options_len / 4,
				      .th_flags = TH_ACK | (number & 4 ? TH_PUSH : 0),
				      .th_win = htons(502) };

		memcpy(to, &tcp, sizeof(tcp));
		fill_tcp_options(to + sizeof(tcp), kind->tcp_options_len);
	} else if (kind->proto == IPPROTO_UDP) {
		struct udphdr udp = { .uh_sport = source,
				      .uh_dport = destination,
				      .uh_ulen = htons(kind->size - transport_offset(kind)) };

		memcpy(to, &udp, sizeof(udp));
	} else if (kind->proto == IPPROTO_ICMP || kind->proto == IPPROTO_ICMPV6) {
		struct icmphdr icmp = { .type = kind->reply ? ICMP_ECHOREPLY : ICMP_ECHO,
					.un.echo.sequence = htons(number) };

		if (kind->proto == IPPROTO_ICMPV6)
			icmp.type = kind->reply ? ICMP6_ECHO_REPLY : ICMP6_ECHO_REQUEST;
		memcpy(to, &icmp, sizeof(icmp));
	}
}

/* To another host's MAC address, so that the stack drops the frame as early as it can. */
void put_frame(uint8_t *frame, const struct frame_kind *kind, struct flow flow, uint32_t number)
{
	const struct ether_header ethernet = { .ether_dhost = { 2, 0, 0, 0, 0, 9 },
					       .ether_shost = { 2, 0, 0, 0, 0, 1 },
					       .ether_type = htons(ethertype_of(kind->family)) };

	memcpy(frame, &ethernet, ETH_HLEN);
	if (kind->family == BENCH_IPV6)
		put_ipv6_header(frame + ETH_HLEN, kind, flow.hosts, number);
	else
		put_ipv4_header(frame + ETH_HLEN, kind, flow.hosts, number);
	if (!kind->later_fragment)
		put_transport(frame + transport_offset(kind), kind, flow, number);
	if (kind->payload)
		memcpy(frame + headers_len(kind), kind->payload, kind->size - headers_len(kind));
}

static const uint8_t vxlan_header[] = { 8, 0, 0, 0, 0, 0, 42, 0 };

unsigned int vxlan_len(uint8_t family)
{
	const struct frame_kind udp = { .family = family, .proto = IPPROTO_UDP };

	return headers_len(&udp) + sizeof(vxlan_header);
}

void put_frame_in_vxlan(uint8_t *frame, const struct frame_kind *kind, struct flow flow,
			uint32_t number)
{
	const struct frame_kind outer = {
		.family = kind->family, .proto = IPPROTO_UDP, .port = VXLAN_PORT, .size = kind->size
	};
	struct frame_kind inner = *kind;

	inner.size -= vxlan_len(kind->family);
	put_frame(frame, &outer, (struct flow){ .port = flow.port }, number);
	put_frame(mempcpy(frame + headers_len(&outer), vxlan_header, sizeof(vxlan_header)), &inner,
		  flow, number);
}

unsigned int vlan_len(uint8_t family)
{
	(void)family;
	return 2 * sizeof(uint16_t);
}

void put_frame_in_vlan(uint8_t *frame, const struct frame_kind *kind, struct flow flow,
		       uint32_t number)
{
	const uint16_t tag[] = { htons(ETH_P_8021Q), htons(VLAN_ID) };
	const size_t addresses_len = offsetof(struct ether_header, ether_type);
	struct frame_kind untagged = *kind;

	untagged.size -= sizeof(tag);
	put_frame(frame + sizeof(tag), &untagged, flow, number);
	memmove(frame, frame + sizeof(tag), addresses_len);
	memcpy(frame + addresses_len, tag, sizeof(tag));
}

struct virtio_net_hdr offload_header(const struct frame_kind *kind)
{
	/* hdr_len puts a large payload in pages apart from its headers, as a real one is. */
	struct virtio_net_hdr header = { .hdr_len = headers_len(kind) };

	if (kind->segments > 1) {
		header.flags = VIRTIO_NET_HDR_F_NEEDS_CSUM;
		header.csum_start = transport_offset(kind);
		header.csum_offset = offsetof(struct tcphdr, th_sum);
		header.gso_type = kind->family == BENCH_IPV6 ? VIRTIO_NET_HDR_GSO_TCPV6 :
							       VIRTIO_NET_HDR_GSO_TCPV4;
		header.gso_size = MAX(howmany(kind->size - header.hdr_len, kind->segments), 1);
	}
	return header;
}
