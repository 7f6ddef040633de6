// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "sighting.h"

#include "decode/icmp.h"
#include "protocols.h"

#define FRAGMENTS_APART_NS NS_PER_SEC

static bool sight_transport(struct sighting *sighting, const struct ipring_packet *packet)
{
	if (packet->has & IPRING_HAS_PORTS) {
		SIGHT_PORTS(sighting, packet, packet->sport, packet->dport);
		return true;
	}
	if (!(packet->has & IPRING_HAS_ICMP))
		return false;
	/* The kernel answers an echo itself. */
	if (IS_ECHO_REQUEST(packet->proto, packet->icmp.type))
		sighting->sides &= 1 << SENDER;
	else if (IS_ECHO_REPLY(packet->proto, packet->icmp.type))
		sighting->sides &= 1 << RECEIVER;
	else
		return false;
	SIGHT_PORTS(sighting, packet, packet->icmp.id, packet->icmp.id);
	return true;
}

/* An error goes back to whoever sent the packet that it quotes. */
static bool sight_error(struct sighting *sighting, const struct ipring_packet *packet)
{
	struct ipring_packet quoted;

	if (!decode_icmp_quote(packet, &quoted))
		return false;
	sighting->quoted = true;
	sighting->sides = 1 << SENDER;
	return sight_transport(sighting, &quoted);
}

static struct first_fragment *place_of(struct fragments *fragments,
				       const struct ipring_packet *packet)
{
	const size_t last = packet->family == AF_INET6 ? 15 : 3;

	return &fragments->firsts[(packet->id + 31U * packet->src[last] + 97U * packet->dst[last]) %
				  FRAGMENT_PLACES];
}

static bool sight_later_fragment(struct sighting *sighting, const struct ipring_packet *packet,
				 const struct first_fragment *first)
{
	const struct tuple *tuple = &first->sighting.tuple;

	SIGHT_PORTS(sighting, packet, tuple->sport, tuple->dport);
	sighting->sides = first->sighting.sides;
	return first->id == packet->id && !memcmp(&sighting->tuple, tuple, sizeof(*tuple)) &&
	       sighting->boot_ns < first->sighting.boot_ns + FRAGMENTS_APART_NS;
}

bool sight_rare_packet(struct sighting *sighting, const struct ipring_packet *packet,
		       struct fragments *fragments)
{
	if (!(packet->has & IPRING_HAS_IP))
		return false;
	if (packet->fragment_offset)
		return sight_later_fragment(sighting, packet, place_of(fragments, packet));
	if (!sight_transport(sighting, packet))
		return sight_error(sighting, packet);
	if (packet->more_fragments)
		*place_of(fragments, packet) = (struct first_fragment){ *sighting, packet->id };
	return true;
}
