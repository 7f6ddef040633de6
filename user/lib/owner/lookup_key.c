// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "lookup_key.h"

#include "decode/icmp.h"
#include "protocols.h"

#define FRAGMENTS_APART_NS NS_PER_SEC

static bool key_from_transport(struct lookup_key *key, const struct ipring_packet *packet)
{
	if (packet->has & IPRING_HAS_PORTS) {
		SET_KEY_TUPLE(key, packet, packet->sport, packet->dport);
		return true;
	}
	if (!(packet->has & IPRING_HAS_ICMP))
		return false;
	/* The kernel answers an echo itself. */
	if (IS_ECHO_REQUEST(packet->proto, packet->icmp.type))
		key->sides &= 1 << SENDER;
	else if (IS_ECHO_REPLY(packet->proto, packet->icmp.type))
		key->sides &= 1 << RECEIVER;
	else
		return false;
	SET_KEY_TUPLE(key, packet, packet->icmp.id, packet->icmp.id);
	return true;
}

/* An error goes back to whoever sent the packet that it quotes. */
static bool key_from_icmp_error(struct lookup_key *key, const struct ipring_packet *packet)
{
	struct ipring_packet quoted;

	if (!decode_icmp_quote(packet, &quoted))
		return false;
	key->quoted = true;
	key->sides = 1 << SENDER;
	return key_from_transport(key, &quoted);
}

static struct first_fragment *first_fragment_of(struct fragment_cache *fragments,
						const struct ipring_packet *packet)
{
	const size_t last = packet->family == AF_INET6 ? 15 : 3;

	return &fragments->firsts[(packet->id + 31U * packet->src[last] + 97U * packet->dst[last]) %
				  FRAGMENT_CACHE_SIZE];
}

static bool key_from_later_fragment(struct lookup_key *key, const struct ipring_packet *packet,
				    const struct first_fragment *first)
{
	const struct tuple *tuple = &first->key.tuple;

	SET_KEY_TUPLE(key, packet, tuple->sport, tuple->dport);
	key->sides = first->key.sides;
	return first->id == packet->id && !memcmp(&key->tuple, tuple, sizeof(*tuple)) &&
	       key->boot_ns < first->key.boot_ns + FRAGMENTS_APART_NS;
}

bool key_from_rare_packet(struct lookup_key *key, const struct ipring_packet *packet,
			  struct fragment_cache *fragments)
{
	if (!(packet->has & IPRING_HAS_IP))
		return false;
	if (packet->fragment_offset)
		return key_from_later_fragment(key, packet, first_fragment_of(fragments, packet));
	if (!key_from_transport(key, packet))
		return key_from_icmp_error(key, packet);
	if (packet->more_fragments)
		*first_fragment_of(fragments, packet) = (struct first_fragment){ *key, packet->id };
	return true;
}
