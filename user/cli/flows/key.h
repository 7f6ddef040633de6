/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* What tells one conversation from another, in every family. */
#include <net/ethernet.h>
#include <string.h>
#include <sys/socket.h>

#include "cli.h"

#define KEY_WORDS	6
#define OWNER_BITS	18
#define CONNECTION_BITS (64 - OWNER_BITS - 3)

enum key_parts {
	KEY_LOCAL = 1 << 0,
	KEY_REMOTE = 1 << 1,
	KEY_LOCAL_PORT = 1 << 2,
	KEY_REMOTE_PORT = 1 << 3,
	KEY_ETHERTYPE = 1 << 4, /* in place of the protocol and the ports: it is not IP */
	KEY_OTHER = 1 << 5,	/* all that has no row of its own */
	/* The family of the addresses. With neither, it is IPv4. */
	KEY_IPV6 = 1 << 6,
	KEY_MAC = 1 << 7,
};

/* In network byte order. A shorter address comes first, and zeros follow it. */
union key_address {
	uint8_t bytes[16];
	uint64_t words[2];
};

/* The parts that it does not have are 0, so keys are hashed and compared as words. */
struct key {
	union key_address local, remote;
	union {
		uint16_t local_port;
		uint16_t ethertype; /* 0 for LLC, whose frames have their length there */
	};
	uint16_t remote_port;
	uint16_t interface; /* among struct flow table's */
	uint8_t proto;
	uint8_t parts;
	union {
		struct {
			uint64_t owner : OWNER_BITS;  /* among the owner table's, or 0 */
			uint64_t owner_is_remote : 1; /* as a container is, on the host's veth */
			uint64_t turned : 1;	      /* see key_turned() */
			uint64_t in_tunnel : 1;
			/* Only for the dedup table. In a tunnel, it has key_tunnel() instead. */
			uint64_t connection : CONNECTION_BITS;
		};
		uint64_t ownership;
	};
};
_Static_assert(sizeof(struct key) == KEY_WORDS * sizeof(uint64_t), "the key has padding");

/* Unseeded, so only for tables of a fixed size, where a collision costs no time. */
static always_inline uint64_t hash_words(const uint64_t *words, size_t count)
{
	uint64_t hash = count;

	for (size_t i = 0; i < count; i++) {
		hash = (hash ^ words[i]) * 0x9e3779b97f4a7c15;
		hash ^= hash >> 32;
	}
	return hash;
}

/* Its type is IPRING_TUNNEL_NONE for a conversation in the open. */
struct key_tunnel {
	uint32_t id;
	uint8_t type;
	bool has_id;
};

static inline void key_set_tunnel(struct key *key, const struct ipring_packet *inner)
{
	key->in_tunnel = true;
	key->connection = (uint64_t)inner->tunnel.type << 33 |
			  (uint64_t)inner->tunnel.has_id << 32 | inner->tunnel.id;
}

static inline struct key_tunnel key_tunnel(const struct key *key)
{
	uint64_t bits = key->in_tunnel ? key->connection : 0;

	return (struct key_tunnel){ .id = bits, .type = bits >> 33, .has_id = bits >> 32 & 1 };
}

/* The tunnel stays, since the same addresses in another one are other hosts. */
static always_inline void key_drop_owner(struct key *key)
{
	const struct key tunnel = { .in_tunnel = true, .connection = key->connection };

	key->ownership = unlikely(key->in_tunnel) ? tunnel.ownership : 0;
}

/* Between a row of the flow table and the same with its owner as the local end, either direction.
 */
static inline struct key key_turned(struct key key)
{
	struct key turned = key;

	turned.turned = !key.turned;
	if (key.owner_is_remote) {
		turned.local = key.remote;
		turned.remote = key.local;
		turned.local_port = key.remote_port;
		turned.remote_port = key.local_port;
	}
	return turned;
}

/* A group of owners is summed over all interfaces, so the key's own means nothing. */
static inline bool key_has_interface(const struct key *key)
{
	return !key->owner || key->parts;
}

static always_inline union key_address key_address_from(const uint8_t *bytes, size_t len)
{
	uint64_t first = 0, second = 0;

	memcpy(&first, bytes, len < sizeof(first) ? len : sizeof(first));
	if (len > sizeof(first))
		memcpy(&second, bytes + sizeof(first), sizeof(second));
	return (union key_address){ .words = { first, second } };
}

/* The local end is an outgoing packet's source, and any other's destination. */
static always_inline void key_set_addresses(struct key *key, const struct ipring_packet *packet,
					    const uint8_t *src, const uint8_t *dst, size_t len)
{
	bool out = packet->direction == IPRING_OUT;

	key->local = key_address_from(out ? src : dst, len);
	key->remote = key_address_from(out ? dst : src, len);
	key->parts |= KEY_LOCAL | KEY_REMOTE;
}

/* For a packet with IPRING_HAS_IP. */
static always_inline struct key key_of_ip(const struct ipring_packet *packet, uint16_t interface)
{
	bool out = packet->direction == IPRING_OUT;
	struct key key = { .interface = interface, .proto = packet->proto };

	if (likely(packet->family == AF_INET)) {
		key_set_addresses(&key, packet, packet->src, packet->dst, 4);
	} else {
		key_set_addresses(&key, packet, packet->src, packet->dst, 16);
		key.parts |= KEY_IPV6;
	}
	if (likely(packet->has & IPRING_HAS_PORTS)) {
		key.local_port = out ? packet->sport : packet->dport;
		key.remote_port = out ? packet->dport : packet->sport;
		key.parts |= KEY_LOCAL_PORT | KEY_REMOTE_PORT;
	}
	return key;
}

/* For a frame that is not IP. ARP's ends are the IPv4 addresses that it is about. */
static inline struct key key_of_frame(const struct ipring_packet *packet, uint16_t interface)
{
	struct key key = { .interface = interface, .parts = KEY_ETHERTYPE };

	if (packet->ethertype > ETH_DATA_LEN)
		key.ethertype = packet->ethertype;
	if (packet->has & IPRING_HAS_ARP) {
		key_set_addresses(&key, packet, packet->src, packet->dst, 4);
	} else if (has_link_addresses(packet)) {
		key_set_addresses(&key, packet, packet->frame + ETH_ALEN, packet->frame, ETH_ALEN);
		key.parts |= KEY_MAC;
	}
	return key;
}
