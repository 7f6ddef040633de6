// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Finds the IPv4 packet in a stored frame, and whatever the link header tells about it. */
#include <errno.h>
#include <net/ethernet.h>
#include <pcap/pcap.h>
#include <pcap/sll.h>
#include <sys/param.h>

#include "bytes.h"
#include "decode/ipv4.h"
#include "decode/link.h"
#include "pcapng.h"
#include "protocols.h"
#include "reader.h"

#define BSD_AF_INET 2

/* Notes in the packet what a Linux cooked header tells, since the frame will leave it out. */
static void set_cooked(struct ipring_packet *packet, uint16_t packet_type, const uint8_t *address,
		       uint16_t address_len)
{
	packet->link_address_len = MIN(address_len, sizeof(packet->link_address));
	memcpy(packet->link_address, address, sizeof(packet->link_address));
	if (packet_type > LINUX_SLL_OUTGOING)
		return;
	packet->link_role = IPRING_ROLE_HOST + packet_type;
	if (!packet->direction)
		packet->direction = packet_type == LINUX_SLL_OUTGOING ? IPRING_OUT : IPRING_IN;
}

static struct link read_sll(const struct stored_frame *frame, struct ipring_packet *packet)
{
	struct sll_header header;
	struct link link = link_header(frame->bytes, frame->captured,
				       offsetof(struct sll_header, sll_protocol), SLL_HDR_LEN);

	if (!link.type)
		return link;
	memcpy(&header, frame->bytes, sizeof(header));
	set_cooked(packet, be16toh(header.sll_pkttype), header.sll_addr, be16toh(header.sll_halen));
	frame->interface->iface.type = be16toh(header.sll_hatype);
	return link;
}

static struct link read_sll2(const struct stored_frame *frame, struct ipring_packet *packet)
{
	struct sll2_header header;
	struct link link = link_header(frame->bytes, frame->captured,
				       offsetof(struct sll2_header, sll2_protocol), SLL2_HDR_LEN);

	if (!link.type)
		return link;
	memcpy(&header, frame->bytes, sizeof(header));
	set_cooked(packet, header.sll2_pkttype, header.sll2_addr, header.sll2_halen);
	frame->interface->iface.type = be16toh(header.sll2_hatype);
	frame->interface->iface.index = be32toh(header.sll2_if_index);
	return link;
}

/* BSD's loopback header is an address family, in the byte order of the host that captured. */
static struct link read_loopback(const struct stored_frame *frame)
{
	uint32_t family;
	struct link link = { .len = sizeof(family), .cut_short = frame->captured < sizeof(family) };

	if (link.cut_short)
		return link;
	family = load_be32(frame->bytes);
	if (family == BSD_AF_INET || family == BSD_AF_INET << 24)
		link.type = ETHERTYPE_IP;
	return link;
}

static struct link read_raw(const struct stored_frame *frame)
{
	bool is_ipv4 = frame->captured && frame->bytes[0] >> 4 != 6;

	return (struct link){ .type = is_ipv4 ? ETHERTYPE_IP : 0 };
}

static int read_link(const struct stored_frame *frame, struct ipring_packet *packet,
		     struct link *link)
{
	switch (__builtin_expect(frame->interface->link_type, LINKTYPE_ETHERNET)) {
	case LINKTYPE_ETHERNET:
		*link = link_header(frame->bytes, frame->captured, ETHER_ADDRS_LEN, ETHER_LEN);
		return 0;
	case LINKTYPE_LINUX_SLL:
		*link = read_sll(frame, packet);
		return 0;
	case LINKTYPE_LINUX_SLL2:
		*link = read_sll2(frame, packet);
		return 0;
	case LINKTYPE_NULL:
	case LINKTYPE_LOOP:
		*link = read_loopback(frame);
		return 0;
	case LINKTYPE_RAW:
	case DLT_RAW: /* as libpcap calls it, and some files too */
		*link = read_raw(frame);
		return 0;
	case LINKTYPE_IPV4:
		*link = (struct link){ .type = ETHERTYPE_IP };
		return 0;
	default:
		return -EPROTONOSUPPORT;
	}
}

int link_decode(const struct stored_frame *frame, struct ipring_packet *packet)
{
	struct link link;
	uint32_t left_out;
	int err;

	packet->direction = frame->direction;
	packet->link_role = IPRING_ROLE_UNKNOWN;
	packet->link_address_len = 0;
	packet->vlan_count = 0;
	err = read_link(frame, packet, &link);
	if (err)
		return err;
	if (unlikely(link.type != ETHERTYPE_IP))
		link_unwrap(&link, frame->bytes, frame->captured, packet);
	if (unlikely(link.type != ETHERTYPE_IP))
		return link.cut_short && frame->captured < frame->len ? -ENODATA : 0;

	/* Handlers get Ethernet frames or bare IP packets, and never another link header. */
	left_out = frame->interface->iface.ethernet ? 0 : link.len;
	packet->time_ns = frame->time_ns;
	packet->iface = &frame->interface->iface;
	packet->segments = frame->segments;
	packet->link_len = link.len - left_out;
	packet->frame = frame->bytes + left_out;
	packet->frame_captured = frame->captured - left_out;
	packet->frame_len = MAX(frame->len, frame->captured) - left_out;
	decode_ipv4(packet);
	return 1;
}
