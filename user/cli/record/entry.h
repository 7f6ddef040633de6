/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* What a page of the flight recorder holds: entries, each followed by its bytes. */
#include <string.h>
#include <sys/param.h>

#include "cli.h"
#include "write/pcapng_blocks.h"

#define ENTRY_ALIGNMENT 16

enum entry_kind {
	ENTRY_PACKET,	 /* the bytes are any entry_owner, any entry_wrapper, and the frame */
	ENTRY_TRIGGER,	 /* a packet that matched --trigger */
	ENTRY_INTERFACE, /* a struct ipring_interface and its name */
	ENTRY_OWNER,	 /* what owner_copy() makes */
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
	uint16_t type; /* of the wrapper, or else of what follows the link header */
	uint8_t vlan_count, wrapper_len, link_address_len;
	uint8_t link_address[8];
	enum { UNOWNED, TO_OWNER, FROM_OWNER } __attribute__((packed)) ownership;
} __attribute__((aligned(ENTRY_ALIGNMENT)));

struct entry_owner {
	const struct ipring_owner *owner; /* in the same page */
	uint64_t connection;
} __attribute__((aligned(ENTRY_ALIGNMENT)));

/* A link header that the writer makes has the wrapper, which the frame need not hold. */
struct entry_wrapper {
	uint32_t ip_len;
	uint8_t bytes[WRAPPER_MAX];
} __attribute__((aligned(ENTRY_ALIGNMENT)));

static inline size_t entry_wrapper_size(uint8_t wrapper_len)
{
	return unlikely(wrapper_len) ? sizeof(struct entry_wrapper) : 0;
}

/* Without any struct entry_owner. */
static inline size_t entry_len_of(const struct ipring_packet *packet)
{
	return entry_wrapper_size(packet->wrapper_len) + packet->frame_captured;
}

static inline size_t entry_size(size_t len)
{
	return sizeof(struct entry) + roundup(len, ENTRY_ALIGNMENT);
}

static inline void entry_of_packet(struct entry *entry, const struct ipring_packet *packet,
				   enum entry_kind kind, const struct ipring_interface *iface)
{
	*entry = (struct entry){ .time_ns = packet->time_ns,
				 .len = entry_len_of(packet),
				 .kind = kind,
				 .direction = packet->direction,
				 .link_len = packet->link_len,
				 .link_role = packet->link_role,
				 .iface = iface,
				 .frame_len = packet->frame_len,
				 .vlan = { packet->vlan[0], packet->vlan[1] },
				 .segments = packet->segments,
				 .vlan_count = packet->vlan_count,
				 .type = packet->wrapper_len ? packet->wrapper_type :
							       packet->ethertype,
				 .wrapper_len = packet->wrapper_len,
				 .link_address_len = packet->link_address_len };
	memcpy(entry->link_address, packet->link_address, sizeof(entry->link_address));
}

static inline void packet_of_entry(struct ipring_packet *packet, const struct entry *entry)
{
	const struct entry_owner *owner = (const struct entry_owner *)(entry + 1);
	const struct entry_wrapper *wrapper = (const struct entry_wrapper *)(entry + 1);
	size_t len = entry->len;
	size_t wrapper_size = entry_wrapper_size(entry->wrapper_len);

	packet->owner = NULL;
	if (unlikely(entry->ownership != UNOWNED)) {
		packet->owner = owner->owner;
		packet->connection = owner->connection;
		packet->from_owner = entry->ownership == FROM_OWNER;
		wrapper = (const struct entry_wrapper *)(owner + 1);
		len -= sizeof(*owner);
	}
	packet->time_ns = entry->time_ns;
	packet->frame = (const uint8_t *)wrapper + wrapper_size;
	packet->frame_captured = len - wrapper_size;
	packet->direction = entry->direction;
	packet->link_len = entry->link_len;
	packet->link_role = entry->link_role;
	packet->iface = entry->iface;
	packet->frame_len = entry->frame_len;
	memcpy(packet->vlan, entry->vlan, sizeof(packet->vlan));
	packet->segments = entry->segments;
	packet->vlan_count = entry->vlan_count;
	packet->ethertype = packet->wrapper_type = entry->type;
	packet->wrapper_len = entry->wrapper_len;
	packet->wrapper = wrapper_size ? wrapper->bytes : NULL;
	packet->len = wrapper_size ? wrapper->ip_len : entry->frame_len - entry->link_len;
	packet->link_address_len = entry->link_address_len;
	memcpy(packet->link_address, entry->link_address, sizeof(packet->link_address));
}
