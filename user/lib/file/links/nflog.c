// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Netfilter's log: a family, then netlink attributes, of which the kernel puts the packet last. */
#include <net/if_arp.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>

#include <linux/if_ether.h>
#include <linux/netfilter.h>
#include <linux/netfilter_arp.h>
#include <pcap/nflog.h>

#include "parsers.h"

#define ATTRIBUTE_ALIGN 4

struct logged {
	uint8_t family;
	int hook; /* -1 if it is not told */
	uint32_t in_index, out_index;
};

static void read_attribute(uint16_t type, struct span value, struct logged *logged,
			   struct parsed_link *link)
{
	if (type == NFULA_PACKET_HDR && value.captured >= sizeof(nflog_packet_hdr_t)) {
		link->type = load_be16(value.bytes);
		logged->hook = value.bytes[offsetof(nflog_packet_hdr_t, hook)];
	} else if (type == NFULA_IFINDEX_INDEV && value.captured == sizeof(uint32_t)) {
		logged->in_index = load_be32(value.bytes);
	} else if (type == NFULA_IFINDEX_OUTDEV && value.captured == sizeof(uint32_t)) {
		logged->out_index = load_be32(value.bytes);
	} else if (type == NFULA_HWTYPE && value.captured == sizeof(uint16_t)) {
		link->device_type = load_be16(value.bytes);
	} else if (type == NFULA_HWADDR && value.captured >= sizeof(nflog_hwaddr_t)) {
		link->source = value.bytes + offsetof(nflog_hwaddr_t, hw_addr);
		link->source_len =
			MIN(load_be16(value.bytes), sizeof((nflog_hwaddr_t){ 0 }.hw_addr));
	}
}

/* Leaves the packet in link->rest. */
static enum link_verdict read_attributes(struct logged *logged, struct parsed_link *link)
{
	while (link->rest.len) {
		const uint8_t *bytes = span_take(&link->rest, sizeof(nflog_tlv_t));
		nflog_tlv_t header;
		struct span value;

		if (!bytes)
			return LINK_DAMAGED;
		memcpy(&header, bytes, sizeof(header));
		if (link->swapped) {
			header.tlv_length = __builtin_bswap16(header.tlv_length);
			header.tlv_type = __builtin_bswap16(header.tlv_type);
		}
		if (header.tlv_length < sizeof(header))
			return LINK_DAMAGED;
		value = span_first(link->rest, header.tlv_length - sizeof(header));
		if (header.tlv_type == NFULA_PAYLOAD) {
			link->rest = value;
			return LINK_PACKET;
		}
		if (!span_take(&link->rest,
			       MIN(roundup(value.len, ATTRIBUTE_ALIGN), link->rest.len)))
			return LINK_DAMAGED;
		read_attribute(header.tlv_type, value, logged, link);
	}
	return LINK_NO_PACKET;
}

/* These two families number their hooks alike, and not as the others do. */
static bool has_device_hooks(const struct logged *logged)
{
	return logged->family == NFPROTO_ARP || logged->family == NFPROTO_NETDEV;
}

/* A packet at the forward hook is on its way both in and out, so it gets no direction. */
static enum ipring_direction direction_at_hook(const struct logged *logged)
{
	if (has_device_hooks(logged)) {
		if (logged->hook == NF_ARP_IN)
			return IPRING_IN;
		return logged->hook == NF_ARP_OUT ? IPRING_OUT : IPRING_UNDIRECTED;
	}
	switch (logged->hook) {
	case NF_INET_PRE_ROUTING:
	case NF_INET_LOCAL_IN:
	case NF_INET_NUMHOOKS: /* inet's ingress hook, and a bridge's brouting */
		return IPRING_IN;
	case NF_INET_LOCAL_OUT:
	case NF_INET_POST_ROUTING:
		return IPRING_OUT;
	default:
		return IPRING_UNDIRECTED;
	}
}

/* A rule can log only the start of each packet, and then only IP's header tells the length. */
static uint32_t len_by_ip(const struct parsed_link *link)
{
	const uint8_t *ip = link->rest.bytes;

	if (link->type == TYPE_IPV4 && link->rest.captured >= sizeof(struct ip) && *ip >> 4 == 4)
		return load_be16(ip + offsetof(struct ip, ip_len));
	if (link->type == TYPE_IPV6 && link->rest.captured >= sizeof(struct ip6_hdr) &&
	    *ip >> 4 == 6)
		return sizeof(struct ip6_hdr) + load_be16(ip + offsetof(struct ip6_hdr, ip6_plen));
	return 0;
}

/*
 * What ARP's and a device's hooks log on the way out has its link header already, and no attribute
 * says of which kind. Ethernet's has the packet's type where bare IP has part of an address.
 */
static void take_ethernet_header(struct parsed_link *link)
{
	if (link->rest.captured < ETHER_LEN ||
	    load_be16(link->rest.bytes + ETHER_ADDRS_LEN) != link->type ||
	    len_by_ip(link) == link->rest.len)
		return;
	link->source = span_take(&link->rest, ETHER_LEN) + ETH_ALEN;
	link->source_len = ETH_ALEN;
	link->device_type = ARPHRD_ETHER;
}

enum link_verdict parse_nflog(struct parsed_link *link)
{
	const uint8_t *header = span_take(&link->rest, sizeof(nflog_hdr_t));
	struct logged logged = { .hook = -1 };
	enum link_verdict verdict;

	if (!header || header[offsetof(nflog_hdr_t, nflog_version)])
		return LINK_DAMAGED;
	logged.family = header[offsetof(nflog_hdr_t, nflog_family)];
	verdict = read_attributes(&logged, link);
	if (verdict != LINK_PACKET)
		return verdict;
	/* The protocol in the attributes can be zero for the host's own packets. */
	if (logged.family == NFPROTO_IPV4)
		link->type = TYPE_IPV4;
	else if (logged.family == NFPROTO_IPV6)
		link->type = TYPE_IPV6;
	else if (logged.family == NFPROTO_ARP)
		link->type = TYPE_ARP;
	link->direction = direction_at_hook(&logged);
	link->ifindex = link->direction == IPRING_OUT ? logged.out_index : logged.in_index;
	if (link->direction == IPRING_OUT && has_device_hooks(&logged))
		take_ethernet_header(link);
	link->rest.len = MAX(link->rest.len, len_by_ip(link));
	return LINK_PACKET;
}
