/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* What a page of the flight recorder holds: entries, each followed by its bytes. */
#include <string.h>
#include <sys/param.h>

#include "cli.h"

#define ENTRY_ALIGNMENT 16

enum entry_kind {
	ENTRY_PACKET,	 /* the bytes are the captured frame */
	ENTRY_TRIGGER,	 /* a packet that matched --trigger */
	ENTRY_INTERFACE, /* a struct ipring_interface and its name */
	ENTRY_DROPS,	 /* a uint64_t: how many packets were dropped since the last such entry */
};

struct entry {
	uint64_t time_ns;
	uint32_t len; /* of the bytes */
	uint8_t kind;

	/* Of a packet: the fields that a capture file needs. */
	uint8_t direction, link_len, link_role;
	const struct ipring_interface *iface; /* in the same page */
	uint32_t frame_len;
	uint16_t vlan[2];
	uint16_t segments;
	uint8_t vlan_count, family, link_address_len;
	uint8_t link_address[8];
} __attribute__((aligned(ENTRY_ALIGNMENT)));

static inline size_t entry_size(size_t len)
{
	return sizeof(struct entry) + roundup(len, ENTRY_ALIGNMENT);
}

static inline void entry_of_packet(struct entry *entry, const struct ipring_packet *packet,
				   enum entry_kind kind, const struct ipring_interface *iface)
{
	*entry = (struct entry){ .time_ns = packet->time_ns,
				 .len = packet->frame_captured,
				 .kind = kind,
				 .direction = packet->direction,
				 .link_len = packet->link_len,
				 .link_role = packet->link_role,
				 .iface = iface,
				 .frame_len = packet->frame_len,
				 .vlan = { packet->vlan[0], packet->vlan[1] },
				 .segments = packet->segments,
				 .vlan_count = packet->vlan_count,
				 .family = packet->family,
				 .link_address_len = packet->link_address_len };
	memcpy(entry->link_address, packet->link_address, sizeof(entry->link_address));
}

static inline void packet_of_entry(struct ipring_packet *packet, const struct entry *entry)
{
	packet->time_ns = entry->time_ns;
	packet->frame = (const uint8_t *)(entry + 1);
	packet->frame_captured = entry->len;
	packet->direction = entry->direction;
	packet->link_len = entry->link_len;
	packet->link_role = entry->link_role;
	packet->iface = entry->iface;
	packet->frame_len = entry->frame_len;
	memcpy(packet->vlan, entry->vlan, sizeof(packet->vlan));
	packet->segments = entry->segments;
	packet->vlan_count = entry->vlan_count;
	packet->family = entry->family;
	packet->link_address_len = entry->link_address_len;
	memcpy(packet->link_address, entry->link_address, sizeof(packet->link_address));
}
