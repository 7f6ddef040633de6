// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "tunnel.h"

#include "print/append.h"

static bool step_in(const struct ipring_packet *packet, uint32_t flags, struct ipring_packet *inner)
{
	return ipring_inner(packet, flags, inner, sizeof(*inner)) &&
	       (inner->has & IPRING_HAS_IP || inner->family == AF_PACKET);
}

bool innermost_packet(const struct ipring_packet *packet, uint32_t flags,
		      struct ipring_packet *inner)
{
	struct ipring_packet next;

	if (!step_in(packet, flags, inner))
		return false;
	while (step_in(inner, flags, &next)) {
		if (!next.tunnel.has_id && inner->tunnel.has_id) {
			inner->tunnel.depth = next.tunnel.depth;
			next.tunnel = inner->tunnel;
		}
		*inner = next;
	}
	return true;
}

char *put_key_tunnel(char *to, const struct key *key)
{
	struct key_tunnel tunnel = key_tunnel(key);

	to = stpcpy(to, ipring_tunnel_name(tunnel.type) ?: "-");
	return tunnel.has_id ? put_u32(PUT(to, ":"), tunnel.id) : to;
}
