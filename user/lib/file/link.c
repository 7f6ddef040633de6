// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Finds the IPv4 packet in a stored frame, and whatever the link header tells about it. */
#include <errno.h>
#include <net/ethernet.h>
#include <pcap/pcap.h>
#include <pcap/sll.h>
#include <sys/param.h>

#include "decode.h"
#include "pcapng.h"
#include "reader.h"
#include "record.h"

#define BSD_AF_INET 2

/* How far the link header has been read. */
struct link {
	uint32_t len;
	uint16_t type; /* an EtherType, or 0 */
	uint16_t vlan[VLAN_TAGS_MAX];
	uint8_t vlan_count;
};

static struct link typed_at(const struct stored_frame *frame, uint32_t type_at, uint32_t len)
{
	return (struct link){ .len = len,
			      .type = frame->captured < len ? 0 :
							      load_be16(frame->bytes + type_at) };
}

static uint8_t cooked_direction(uint16_t packet_type)
{
	return packet_type == LINUX_SLL_OUTGOING ? IPRING_OUT :
	       packet_type < LINUX_SLL_OUTGOING	 ? IPRING_IN :
						   IPRING_UNDIRECTED;
}

static int read_link(const struct stored_frame *frame, struct link *link, uint8_t *direction)
{
	struct ipring_interface *iface = &frame->interface->iface;
	const uint8_t *bytes = frame->bytes;
	uint32_t family;

	switch (frame->interface->link_type) {
	case LINKTYPE_ETHERNET:
		*link = typed_at(frame, ETHER_ADDRS_LEN, ETHER_LEN);
		return 0;
	case LINKTYPE_LINUX_SLL:
		*link = typed_at(frame, offsetof(struct sll_header, sll_protocol), SLL_HDR_LEN);
		if (link->type)
			*direction = cooked_direction(load_be16(bytes));
		return 0;
	case LINKTYPE_LINUX_SLL2:
		*link = typed_at(frame, 0, SLL2_HDR_LEN);
		if (!link->type)
			return 0;
		*direction = cooked_direction(bytes[offsetof(struct sll2_header, sll2_pkttype)]);
		iface->index = load_be32(bytes + offsetof(struct sll2_header, sll2_if_index));
		iface->type = load_be16(bytes + offsetof(struct sll2_header, sll2_hatype));
		return 0;
	case LINKTYPE_NULL: /* in the byte order of the host that captured */
	case LINKTYPE_LOOP:
		family = frame->captured < sizeof(family) ? 0 : load_be32(bytes);
		link->len = sizeof(family);
		link->type =
			family == BSD_AF_INET || family == BSD_AF_INET << 24 ? ETHERTYPE_IP : 0;
		return 0;
	case LINKTYPE_RAW:
	case DLT_RAW: /* as libpcap calls it, and some files too */
		link->type = frame->captured && bytes[0] >> 4 != 6 ? ETHERTYPE_IP : 0;
		return 0;
	case LINKTYPE_IPV4:
		link->type = ETHERTYPE_IP;
		return 0;
	default:
		return -EPROTONOSUPPORT;
	}
}

int link_decode(const struct stored_frame *frame, struct ipring_packet *packet)
{
	uint8_t direction = IPRING_UNDIRECTED;
	struct link link = { 0 };
	int err = read_link(frame, &link, &direction);
	uint32_t left_out;

	while (IS_VLAN_TYPE(link.type) && link.vlan_count < VLAN_TAGS_MAX &&
	       frame->captured >= link.len + VLAN_TAG_LEN) {
		link.vlan[link.vlan_count++] = load_be16(frame->bytes + link.len) & VLAN_ID_MASK;
		link.type = load_be16(frame->bytes + link.len + 2);
		link.len += VLAN_TAG_LEN;
	}
	if (!err && link.type != ETHERTYPE_IP && frame->captured < frame->len &&
	    frame->captured < link.len + (IS_VLAN_TYPE(link.type) ? VLAN_TAG_LEN : 0))
		return -ENODATA;
	if (link.type != ETHERTYPE_IP)
		return err;

	left_out = frame->interface->iface.ethernet ? 0 : link.len;
	packet->time_ns = frame->time_ns;
	packet->iface = &frame->interface->iface;
	packet->direction = frame->direction ?: direction;
	packet->segments = frame->segments;
	packet->link_len = link.len - left_out;
	packet->frame = frame->bytes + left_out;
	packet->frame_captured = frame->captured - left_out;
	packet->frame_len = MAX(frame->len, frame->captured) - left_out;
	decode_ipv4(packet);
	packet->vlan_count = link.vlan_count;
	memcpy(packet->vlan, link.vlan, sizeof(link.vlan));
	return 1;
}
