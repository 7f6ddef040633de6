/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Which end is the local one, where a file does not tell a packet's direction. */
#include "key.h"

#define FIRST_FRAGMENT_BITS 10

/* The directions of recent first fragments, since the later ones have no ports to go by. */
struct first_fragments {
	struct first_fragment {
		uint64_t hash;
		enum ipring_direction direction;
	} by_hash[1 << FIRST_FRAGMENT_BITS];
};

/*
 * For a packet that has no direction. The local end is the one with the higher port, which is
 * mostly the client, or else the one with the lower address. So both ways of a conversation agree,
 * whichever comes first, and in every file.
 */
static inline enum ipring_direction guess_direction(const struct ipring_packet *packet)
{
	int order = 0;

	if (packet->has & IPRING_HAS_PORTS && packet->sport != packet->dport)
		order = packet->dport - packet->sport;
	else if (packet->has & (IPRING_HAS_IP | IPRING_HAS_ARP))
		order = memcmp(packet->src, packet->dst, packet->family == AF_INET6 ? 16 : 4);
	else if (has_link_addresses(packet))
		order = memcmp(packet->frame + ETH_ALEN, packet->frame, ETH_ALEN);
	return order <= 0 ? IPRING_OUT : IPRING_IN;
}

/* The second half of direction_of_datagram(). */
enum ipring_direction direction_of_fragment(struct first_fragments *firsts,
					    const struct ipring_packet *fragment,
					    enum ipring_direction guess);

/* The guess; but a later fragment has the direction of its datagram's first. */
static always_inline enum ipring_direction direction_of_datagram(struct first_fragments *firsts,
								 const struct ipring_packet *packet,
								 enum ipring_direction guess)
{
	if (unlikely(packet->fragment_offset | packet->more_fragments) &&
	    packet->has & IPRING_HAS_IP)
		return direction_of_fragment(firsts, packet, guess);
	return guess;
}
