/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Which conversation a tunnel's packet counts in, and how its tunnel is named. */
#include "key.h"

/*
 * The deepest packet inside that has a conversation. Its tunnel is the innermost that has an id, if
 * any has. Returns false if the packet counts as itself. flags are as for ipring_inner().
 */
bool innermost_packet(const struct ipring_packet *packet, uint32_t flags,
		      struct ipring_packet *inner);

/* As "vxlan:42" or "ipip"; "-" for none. */
char *put_key_tunnel(char *to, const struct key *key);
