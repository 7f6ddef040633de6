// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "frames.h"

#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <stddef.h>
#include <string.h>
#include <sys/param.h>

#include "macros.h"

#define TRANSPORT_OFFSET (ETH_HLEN + sizeof(struct iphdr))

/* Both are the flows' own: 198.18.0.0/15 is set aside for benchmarks. */
#define CLIENT_NET 0xc6120000
#define SERVER_NET 0xc6130000

unsigned int headers_len(const struct frame_kind *kind)
{
	if (kind->later_fragment)
		return TRANSPORT_OFFSET;
	switch (kind->proto) {
	case IPPROTO_TCP:
		return TRANSPORT_OFFSET + sizeof(struct tcphdr) + kind->tcp_options_len;
	case IPPROTO_UDP:
		return TRANSPORT_OFFSET + sizeof(struct udphdr);
	case IPPROTO_ICMP:
		return TRANSPORT_OFFSET + sizeof(struct icmphdr);
	default:
		return TRANSPORT_OFFSET;
	}
}

static void put_ip_header(uint8_t *to, const struct frame_kind *kind, uint32_t flow,
			  uint32_t number)
{
	uint32_t client = CLIENT_NET | (flow * 40503 & 0xffff);
	uint32_t server = SERVER_NET | (scramble(flow) & 0xff00) | flow >> 16;
	struct iphdr ip = { .version = 4,
			    .ihl = 5,
			    .tot_len = htons(kind->size - ETH_HLEN),
			    .id = htons(number),
			    .frag_off = htons(kind->later_fragment ? 1 : IP_DF),
			    .ttl = 64,
			    .protocol = kind->proto,
			    .saddr = htonl(kind->reply ? server : client),
			    .daddr = htonl(kind->reply ? client : server) };
	uint16_t words[sizeof(ip) / 2];
	uint32_t sum = 0;

	memcpy(words, &ip, sizeof(ip));
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		sum += words[i];
	ip.check = ~(sum % 0xffff);
	memcpy(to, &ip, sizeof(ip));
}

/* Timestamps where they fit, as on most connections, and padding. */
static void put_tcp_options(uint8_t *to, size_t len)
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
		put_tcp_options(to + sizeof(tcp), kind->tcp_options_len);
	} else if (kind->proto == IPPROTO_UDP) {
		struct udphdr udp = { .uh_sport = source,
				      .uh_dport = destination,
				      .uh_ulen = htons(kind->size - TRANSPORT_OFFSET) };

		memcpy(to, &udp, sizeof(udp));
	} else if (kind->proto == IPPROTO_ICMP) {
		struct icmphdr icmp = { .type = kind->reply ? ICMP_ECHOREPLY : ICMP_ECHO,
					.un.echo.sequence = htons(number) };

		memcpy(to, &icmp, sizeof(icmp));
	}
}

/* To another host's MAC address, so that the stack drops the frame as early as it can. */
void put_frame(uint8_t *frame, const struct frame_kind *kind, struct flow flow, uint32_t number)
{
	static const uint8_t ethernet[ETH_HLEN] = { 2, 0, 0, 0, 0, 9, 2, 0, 0, 0, 0, 1, 8, 0 };

	memcpy(frame, ethernet, ETH_HLEN);
	put_ip_header(frame + ETH_HLEN, kind, flow.hosts, number);
	if (!kind->later_fragment)
		put_transport(frame + TRANSPORT_OFFSET, kind, flow, number);
	if (kind->payload)
		memcpy(frame + headers_len(kind), kind->payload, kind->size - headers_len(kind));
}

struct virtio_net_hdr offload_header(const struct frame_kind *kind)
{
	/* hdr_len puts a large payload in pages apart from its headers, as a real one is. */
	struct virtio_net_hdr header = { .hdr_len = headers_len(kind) };

	if (kind->segments > 1) {
		header.flags = VIRTIO_NET_HDR_F_NEEDS_CSUM;
		header.csum_start = TRANSPORT_OFFSET;
		header.csum_offset = offsetof(struct tcphdr, th_sum);
		header.gso_type = VIRTIO_NET_HDR_GSO_TCPV4;
		header.gso_size = MAX(howmany(kind->size - header.hdr_len, kind->segments), 1);
	}
	return header;
}
