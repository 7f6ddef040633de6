// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Finds the packet in a stored frame, and whatever the link header tells about it. */
#include <errno.h>
#include <pcap/pcap.h>
#include <pcap/sll.h>
#include <sys/param.h>

#include "bytes.h"
#include "decode/decode.h"
#include "decode/link.h"
#include "file.h"
#include "pcapng.h"
#include "protocols.h"
#include "record.h"

enum { BSD_AF_INET = 2, NETBSD_AF_INET6 = 24, FREEBSD_AF_INET6 = 28, DARWIN_AF_INET6 = 30 };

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

	if (link.cut_short)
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

	if (link.cut_short)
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
	family = family >> 24 ?: family;
	if (family == BSD_AF_INET)
		link.type = TYPE_IPV4;
	if (family == NETBSD_AF_INET6 || family == FREEBSD_AF_INET6 || family == DARWIN_AF_INET6)
		link.type = TYPE_IPV6;
	return link;
}

static struct link read_raw(const struct stored_frame *frame)
{
	if (!frame->captured)
		return (struct link){ .cut_short = true };
	return (struct link){ .type = frame->bytes[0] >> 4 == 6 ? TYPE_IPV6 : TYPE_IPV4 };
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
		*link = (struct link){ .type = TYPE_IPV4 };
		return 0;
	case LINKTYPE_IPV6:
		*link = (struct link){ .type = TYPE_IPV6 };
		return 0;
	default:
		return -EPROTONOSUPPORT;
	}
}

int link_decode(const struct stored_frame *frame, uint32_t families, struct ipring_packet *packet)
{
	struct link link;
	uint32_t left_out;
	int err;

	packet->direction = frame->direction;
	packet->link_role = IPRING_ROLE_UNKNOWN;
	packet->link_address_len = 0;
	packet->vlan_count = packet->wrapper_len = 0;
	err = read_link(frame, packet, &link);
	if (err)
		return err;
	if (unlikely(link.type != TYPE_IPV4)) {
		link_unwrap(&link, frame->bytes, frame->captured, packet);
		if (link.cut_short && (frame->captured < frame->len || link.len > frame->captured))
			return -ENODATA;
	}
	packet->ethertype = link.type;
	if (unlikely(!(families & 1U << family_of_type(link.type))))
		return 0;

	/* Handlers get Ethernet frames or bare IP packets, and never another link header. */
	left_out = frame->interface->iface.ethernet ? 0 : link.len;
	packet->time_ns = frame->time_ns;
	packet->iface = &frame->interface->iface;
	packet->segments = frame->segments;
	packet->link_len = link.len - left_out;
	packet->frame = frame->bytes + left_out;
	packet->frame_captured = frame->captured - left_out;
	packet->frame_len = MAX(frame->len, frame->captured) - left_out;
	decode_network(packet);
	return 1;
}
