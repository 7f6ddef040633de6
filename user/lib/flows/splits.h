/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * IPFIX tells apart packets that share a row: by ToS, VLAN, ICMP's type and code, and VNI. A packet
 * with any of these also counts in a split of its row, in a second table that lasts one interval.
 * So the rows stay as they are, and the usual packet, which has none of them, costs no more.
 */
#include "flow_hash.h"

/* All 0 for the packets of a row that are in no split. */
struct split_key {
	uint32_t row; /* its number among the active rows, which holds even if the row moves */
	uint32_t tunnel_id;
	uint16_t vlan[2];
	uint16_t icmp_type_code;
	uint8_t tos;
	uint8_t tunnel_type; /* IPRING_TUNNEL_NONE unless the tunnel has an id */
	uint32_t is_icmp;    /* as wide as this so that there is no padding to hash */
};

static always_inline bool needs_split(const struct ipring_packet *packet)
{
	return packet->vlan_count | packet->dscp | packet->ecn | (packet->has & IPRING_HAS_ICMP);
}

/* All but its row and the tunnel's id. inner is the packet itself unless the row is of a tunnel. */
static always_inline struct split_key split_of(const struct ipring_packet *packet,
					       const struct ipring_packet *inner)
{
	struct split_key split = { .vlan = { packet->vlan_count > 0 ? packet->vlan[0] : 0,
					     packet->vlan_count > 1 ? packet->vlan[1] : 0 } };

	if (inner->has & IPRING_HAS_IP)
		split.tos = inner->dscp << 2 | inner->ecn;
	if (inner->has & IPRING_HAS_ICMP) {
		split.is_icmp = true;
		split.icmp_type_code = inner->icmp.type << 8 | inner->icmp.code;
	}
	if (inner->tunnel.has_id)
		split.tunnel_type = inner->tunnel.type;
	return split;
}

/* part is what a packet added to the active row. If the table is full, it counts only there. */
void splits_add(struct flow_hash *splits, const struct conversation *row, struct split_key split,
		const struct conversation *part);

struct split_key split_key_of(const struct conversation *split);
