/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * Walks the headers that lie between a frame's link header and its IP packet, for live captures
 * and files alike. bpf/link.h does the same in the kernel, and the two must agree.
 */
#include "bytes.h"
#include "ipring.h"
#include "protocols.h"

/* How far a frame has been read. */
struct link {
	uint32_t len;	/* of the headers so far */
	uint16_t type;	/* the EtherType of what follows them, or 0 if that is unknown */
	bool cut_short; /* the captured bytes end inside a header */
};

/* Reads a link header of len bytes that has its EtherType at type_at. */
static inline struct link link_header(const uint8_t *frame, uint32_t captured, uint32_t type_at,
				      uint32_t len)
{
	if (unlikely(captured < len))
		return (struct link){ .len = len, .cut_short = true };
	return (struct link){ .len = len, .type = load_be16(frame + type_at) };
}

static inline bool step_over_vlan_tag(struct link *link, const uint8_t *header, uint32_t captured,
				      struct ipring_packet *packet)
{
	link->cut_short = captured < VLAN_TAG_LEN;
	if (link->cut_short || packet->vlan_count == VLAN_TAGS_MAX)
		return false;
	packet->vlan[packet->vlan_count++] = load_be16(header) & VLAN_ID_MASK;
	link->type = load_be16(header + 2);
	link->len += VLAN_TAG_LEN;
	return true;
}

/* Steps over PPPoE, MPLS or SNAP, but only if IP lies behind. */
void link_step_over_encap(struct link *link, const uint8_t *header, uint32_t captured,
			  struct ipring_packet *packet);

/* Advances link over headers that only wrap another, and notes in the packet what they tell. */
static inline void link_unwrap(struct link *link, const uint8_t *frame, uint32_t captured,
			       struct ipring_packet *packet)
{
	if (link->cut_short)
		return;
	while (IS_VLAN_TYPE(link->type))
		if (!step_over_vlan_tag(link, frame + link->len, captured - link->len, packet))
			return;
	if (link->type != TYPE_IPV4 && link->type != TYPE_IPV6)
		link_step_over_encap(link, frame + link->len, captured - link->len, packet);
}

/* Sets the VLAN ids and wrapper of a packet whose link_len is known, as it is from the kernel. */
static inline void decode_link(struct ipring_packet *packet)
{
	struct link link;

	packet->vlan_count = packet->wrapper_len = 0;
	if (likely(packet->link_len <= ETHER_LEN))
		return;
	link = link_header(packet->frame, packet->link_len, ETHER_ADDRS_LEN, ETHER_LEN);
	link_unwrap(&link, packet->frame, packet->frame_captured, packet);
	if (link.len != packet->link_len)
		packet->wrapper_len = 0;
}
