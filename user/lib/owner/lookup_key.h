/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Reduces a packet, or a sum, to what is needed to find its sockets. */
#include <netinet/in.h>
#include <string.h>

#include "macros.h"
#include "sockets.h"

#define FRAGMENT_CACHE_SIZE 1024
#define BOTH_SIDES	    (1 << SENDER | 1 << RECEIVER)

struct lookup_key {
	struct tuple tuple;
	uint64_t boot_ns;
	uint8_t direction; /* enum ipring_direction */
	uint8_t sides;	   /* a bit for each enum side at which there may be a socket */
	bool syn;	   /* without ACK */
	bool quoted;	   /* the tuple is of the packet that an ICMP error is about */
};

/* The latest first fragments, since the others have no ports. Starts zeroed. */
struct fragment_cache {
	struct first_fragment {
		struct lookup_key key;
		uint64_t id; /* a hash of the tunnels, the addresses and IP's id */
	} firsts[FRAGMENT_CACHE_SIZE];
};

static always_inline void read_address(__u64 words[2], const uint8_t *address, bool ipv6)
{
	uint32_t ipv4;

	if (ipv6) {
		memcpy(words, address, 2 * sizeof(*words));
		return;
	}
	memcpy(&ipv4, address, sizeof(ipv4));
	words[0] = address_word(ipv4);
	words[1] = 0;
}

/* seen is a packet or a sum, which name these fields alike. */
#define SET_KEY_TUPLE(key, seen, sport, dport)                                    \
	do {                                                                      \
		const bool ipv6 = (seen)->family == AF_INET6;                     \
                                                                                  \
		read_address((key)->tuple.src, (seen)->src, ipv6);                \
		read_address((key)->tuple.dst, (seen)->dst, ipv6);                \
		(key)->tuple.rest = rest_word(sport, dport, (seen)->proto, ipv6); \
	} while (0)

bool key_from_rare_packet(struct lookup_key *key, const struct ipring_packet *packet,
			  uint64_t tunnels, struct fragment_cache *fragments);

/* Tells apart the fragments of tenants that use the same addresses. 0 for a whole datagram. */
uint64_t tunnels_hash(const struct ipring_packet *outer, const struct ipring_packet *inner,
		      unsigned int count);

/*
 * boot_ns is set already. tunnels is tunnels_hash(), or 0 outside any. Returns false for a packet
 * that no socket can have.
 */
static inline bool key_from_packet(struct lookup_key *key, const struct ipring_packet *packet,
				   uint64_t tunnels, struct fragment_cache *fragments)
{
	const uint8_t flags = packet->has & IPRING_HAS_TCP ? packet->tcp.flags : 0;

	key->direction = packet->direction;
	key->sides = BOTH_SIDES;
	key->syn = (flags & (IPRING_TCP_SYN | IPRING_TCP_ACK)) == IPRING_TCP_SYN;
	key->quoted = false;
	if (unlikely(!(packet->has & IPRING_HAS_PORTS) || packet->more_fragments))
		return key_from_rare_packet(key, packet, tunnels, fragments);
	SET_KEY_TUPLE(key, packet, packet->sport, packet->dport);
	return true;
}

/* The key is zeroed but for boot_ns. */
static inline void key_from_sum(struct lookup_key *key, const struct ipring_sum *sum)
{
	key->direction = sum->direction;
	key->sides = BOTH_SIDES;
	SET_KEY_TUPLE(key, sum, sum->sport, sum->dport);
}
