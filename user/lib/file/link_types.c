// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Finds the IPv4 packet in a stored frame, and whatever the link header tells about it. */
#include <errno.h>
#include <net/ethernet.h>
#include <pcap/pcap.h>
#include <pcap/sll.h>
#include <sys/param.h>

#include "decode/ipv4.h"
#include "pcapng.h"
#include "reader.h"
#include "protocols.h"

#define BSD_AF_INET 2

/* How far the link header has been read. */
struct link {
	uint32_t len;
	uint16_t type; /* an EtherType, or 0 */
	uint16_t vlan[VLAN_TAGS_MAX];
	uint8_t vlan_count;
	/* From a cooked header. */
	uint8_t direction, role;
	uint8_t address_len;
	uint8_t address[SLL_ADDRLEN];
};

static struct link typed_at(const struct stored_frame *frame, uint32_t type_at, uint32_t len)
{
	return (struct link){ .len = len,
			      .type = frame->captured < len ? 0 :
							      load_be16(frame->bytes + type_at) };
}

static void set_cooked(struct link *link, uint16_t packet_type, const uint8_t *address,
		       uint16_t address_len)
{
	link->address_len = MIN(address_len, sizeof(link->address));
	memcpy(link->address, address, sizeof(link->address));
	if (packet_type > LINUX_SLL_OUTGOING)
		return;
	link->role = IPRING_ROLE_HOST + packet_type;
	link->direction = packet_type == LINUX_SLL_OUTGOING ? IPRING_OUT : IPRING_IN;
}

static void read_sll(const struct stored_frame *frame, struct link *link)
{
	struct sll_header header;

	*link = typed_at(frame, offsetof(struct sll_header, sll_protocol), SLL_HDR_LEN);
	if (!link->type)
		return;
	memcpy(&header, frame->bytes, sizeof(header));
	set_cooked(link, be16toh(header.sll_pkttype), header.sll_addr, be16toh(header.sll_halen));
	frame->interface->iface.type = be16toh(header.sll_hatype);
}

static void read_sll2(const struct stored_frame *frame, struct link *link)
{
	struct sll2_header header;

	*link = typed_at(frame, offsetof(struct sll2_header, sll2_protocol), SLL2_HDR_LEN);
	if (!link->type)
		return;
	memcpy(&header, frame->bytes, sizeof(header));
	set_cooked(link, header.sll2_pkttype, header.sll2_addr, header.sll2_halen);
	frame->interface->iface.type = be16toh(header.sll2_hatype);
	frame->interface->iface.index = be32toh(header.sll2_if_index);
}

static int read_link(const struct stored_frame *frame, struct link *link)
{
	const uint8_t *bytes = frame->bytes;
	uint32_t family;

	switch (frame->interface->link_type) {
	case LINKTYPE_ETHERNET:
		*link = typed_at(frame, ETHER_ADDRS_LEN, ETHER_LEN);
		return 0;
	case LINKTYPE_LINUX_SLL:
		read_sll(frame, link);
		return 0;
	case LINKTYPE_LINUX_SLL2:
		read_sll2(frame, link);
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
	struct link link = { 0 };
	int err = read_link(frame, &link);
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
	packet->direction = frame->direction ?: link.direction;
	packet->link_role = link.role;
	packet->link_address_len = link.address_len;
	memcpy(packet->link_address, link.address, sizeof(link.address));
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
