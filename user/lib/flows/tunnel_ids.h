/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Which conversation a tunnel's packet counts in. */
#include "key.h"

/*
 * The deepest packet inside that has a conversation. Its tunnel is the innermost that has an id, if
 * any has. Returns false if the packet counts as itself. flags are as for ipring_inner().
 */
bool innermost_packet(const struct ipring_packet *packet, uint32_t flags,
		      struct ipring_packet *inner);

/*
 * Some tunnels have another id each way: Cilium's VNI is the sender's identity. Elsewhere another
 * id is another tenant, who may have the same addresses. This remembers how recent conversations
 * began, to tell the two apart.
 */
struct tunnel_pairs {
	struct tunnel_pair *pairs;
	uint32_t set_count;
};

/* For this many rows, each of which costs 8 bytes. tunnel_pairs_free() accepts zeros. */
int tunnel_pairs_init(struct tunnel_pairs *pairs, uint32_t rows);
void tunnel_pairs_free(struct tunnel_pairs *pairs);

/* The id that names inner's conversation: that of its first packet. inner must have a direction. */
uint32_t tunnel_pairs_id(struct tunnel_pairs *pairs, const struct ipring_packet *outer,
			 const struct ipring_packet *inner);
