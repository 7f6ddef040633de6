/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Made-up frames. */
#include <ipring.h>
#include <linux/virtio_net.h>
#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>

/* A frame is of one version. Only the copy of a real interface's traffic has both. */
enum bench_family {
	BENCH_IPV4 = IPRING_FAMILY_IPV4,
	BENCH_IPV6 = IPRING_FAMILY_IPV6,
	BENCH_BOTH = IPRING_FAMILY_IP,
};

struct family_words {
	const char *name, *option, *filter; /* in a sentence, for ipring, and for tcpdump */
};

static inline const struct family_words *family_words(enum bench_family family)
{
	static const struct family_words ipv4 = { "IPv4", "-4", "ip" },
					 ipv6 = { "IPv6", "-6", "ip6" },
					 both = { "IP", "-46", "ip or ip6" };

	if (family == BENCH_BOTH)
		return &both;
	return family == BENCH_IPV6 ? &ipv6 : &ipv4;
}

static inline uint16_t ethertype_of(enum bench_family family)
{
	return family == BENCH_IPV6 ? ETH_P_IPV6 : ETH_P_IP;
}

/* How much longer its header is than IPv4's. */
static inline unsigned int extra_header_len(enum bench_family family)
{
	return family == BENCH_IPV6 ? sizeof(struct ip6_hdr) - sizeof(struct iphdr) : 0;
}

/* The kernel cuts anything longer into segments before it crosses a veth. */
#define FRAME_SIZE_MAX 65535

#define TCP_PORT 443
#define UDP_PORT 4000 /* one that tcpdump does not decode */

struct frame_kind {
	uint8_t family; /* enum bench_family */
	uint8_t proto;
	uint16_t port;
	uint16_t size;
	const char *payload; /* or zeros */
	uint16_t segments;   /* above 1 for a TCP packet that is offloaded */
	uint8_t tcp_options_len;
	bool later_fragment; /* so it has no transport header */
	bool reply;	     /* from the server to the client */
};

#define CLIENT_PORTS 28232 /* as many as Linux has for clients */

/* Each number stands for made-up values, and the same number for the same ones. */
struct flow {
	uint32_t hosts; /* the pair of addresses */
	uint32_t port;	/* the client's, modulo CLIENT_PORTS */
};

/* Of the frame, up to its payload. */
unsigned int headers_len(const struct frame_kind *kind);

/* Writes the headers and kind->payload, and leaves the rest as it is. */
void put_frame(uint8_t *frame, const struct frame_kind *kind, struct flow flow, uint32_t number);

/* What VXLAN puts before a frame. */
unsigned int vxlan_len(uint8_t family);

/* As put_frame(), between two hosts' tunnel ends. kind->size includes vxlan_len(). */
void put_frame_in_vxlan(uint8_t *frame, const struct frame_kind *kind, struct flow flow,
			uint32_t number);

/* What a packet socket with PACKET_VNET_HDR takes before the frame. */
struct virtio_net_hdr offload_header(const struct frame_kind *kind);

static inline uint32_t scramble(uint32_t value)
{
	value = (value ^ value >> 16) * 0x45d9f3b;
	value = (value ^ value >> 16) * 0x45d9f3b;
	return value ^ value >> 16;
}
