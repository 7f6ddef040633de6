// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "join_tables.h"

#include "decode/decode.h"
#include "hash.h"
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

static bool is_fragment(const struct ipring_packet *packet)
{
	return packet->has & IPRING_HAS_IP && (packet->fragment_offset || packet->more_fragments);
}

static uint64_t hash_addresses(uint64_t hash, const struct ipring_packet *packet)
{
	struct tuple tuple;

	read_address(tuple.src, packet->src, packet->family == AF_INET6);
	read_address(tuple.dst, packet->dst, packet->family == AF_INET6);
	for (int word = 0; word < 2; word++)
		hash = hash_add(hash_add(hash, tuple.src[word]), tuple.dst[word]);
	return hash;
}

uint64_t tunnels_hash(const struct ipring_packet *outer, const struct ipring_packet *inner,
		      unsigned int count)
{
	uint64_t hash = 0;

	if (!is_fragment(&inner[count - 1]))
		return 0;
	for (; count--; outer = inner++)
		hash = hash_add(hash_addresses(hash, outer),
				(uint64_t)inner->tunnel.type << 32 | inner->tunnel.id);
	return hash;
}

static bool key_from_later_fragment(struct lookup_key *key, const struct ipring_packet *packet,
				    const struct first_fragment *first)
{
	const struct tuple *tuple = &first->key.tuple;

	SET_KEY_TUPLE(key, packet, tuple->sport, tuple->dport);
	key->sides = first->key.sides;
	return !memcmp(&key->tuple, tuple, sizeof(*tuple)) &&
	       key->boot_ns < first->key.boot_ns + FRAGMENTS_APART_NS;
}

bool key_from_rare_packet(struct lookup_key *key, const struct ipring_packet *packet,
			  uint64_t tunnels, struct fragment_cache *fragments)
{
	struct first_fragment *first;
	uint64_t id;

	if (!(packet->has & IPRING_HAS_IP))
		return false;
	if (!packet->fragment_offset && !key_from_transport(key, packet))
		return key_from_icmp_error(key, packet);
	if (!is_fragment(packet))
		return true;
	id = hash_add(hash_addresses(tunnels, packet), packet->id);
	first = &fragments->firsts[hash_below(id, FRAGMENT_CACHE_SIZE)];
	if (packet->fragment_offset)
		return first->id == id && key_from_later_fragment(key, packet, first);
	*first = (struct first_fragment){ *key, id };
	return true;
}
