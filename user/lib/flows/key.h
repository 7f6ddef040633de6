/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* What tells one conversation from another, in every family. */
#include <errno.h>
#include <net/ethernet.h>
#include <string.h>
#include <sys/socket.h>

#include "clock.h"
#include "hash.h"
#include "ipring.h"
#include "mac.h"

#define KEY_WORDS	6
#define OWNER_BITS	18
#define CONNECTION_BITS (64 - OWNER_BITS - 3)

/* In network byte order. A shorter address comes first, and zeros follow it. */
union key_address {
	uint8_t bytes[16];
	uint64_t words[2];
};

/* struct ipring_flow_key, with its private part spelled out, and in words to hash and compare. */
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

_Static_assert(sizeof(struct key) == sizeof(struct ipring_flow_key), "a record has a copy");

static inline struct key key_from(const struct ipring_flow_key *given)
{
	struct key key;

	memcpy(&key, given, sizeof(key));
	return key;
}

static inline struct key with_ends_swapped(struct key key)
{
	struct key swapped = key;

	swapped.local = key.remote;
	swapped.remote = key.local;
	if (!(key.parts & IPRING_KEY_ETHERTYPE)) {
		swapped.local_port = key.remote_port;
		swapped.remote_port = key.local_port;
	}
	return swapped;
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

/* Between a flow table row and the same with its owner as the local end, either direction. */
static inline struct key key_turned(struct key key)
{
	key.turned = !key.turned;
	return key.owner_is_remote ? with_ends_swapped(key) : key;
}

/* Of an owner's ended connections, or with 0 of those that have lost their owner. */
static inline struct key key_of_ended(uint32_t owner)
{
	return (struct key){ .parts = IPRING_KEY_OTHER, .owner = owner, .turned = true };
}

/* Those and a group of owners are summed over all interfaces, so the key's own means nothing. */
static inline bool key_has_interface(const struct key *key)
{
	return key->parts & IPRING_KEY_OTHER ? !key->turned : !key->owner || key->parts;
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
	key->parts |= IPRING_KEY_LOCAL | IPRING_KEY_REMOTE;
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
		key.parts |= IPRING_KEY_IPV6;
	}
	if (likely(packet->has & IPRING_HAS_PORTS)) {
		key.local_port = out ? packet->sport : packet->dport;
		key.remote_port = out ? packet->dport : packet->sport;
		key.parts |= IPRING_KEY_LOCAL_PORT | IPRING_KEY_REMOTE_PORT;
	}
	return key;
}

/* For a frame that is not IP. ARP's ends are the IPv4 addresses that it is about. */
static inline struct key key_of_frame(const struct ipring_packet *packet, uint16_t interface)
{
	struct key key = { .interface = interface, .parts = IPRING_KEY_ETHERTYPE };

	if (packet->ethertype > ETH_DATA_LEN)
		key.ethertype = packet->ethertype;
	if (packet->has & IPRING_HAS_ARP) {
		key_set_addresses(&key, packet, packet->src, packet->dst, 4);
	} else if (has_link_addresses(packet)) {
		key_set_addresses(&key, packet, packet->frame + ETH_ALEN, packet->frame, ETH_ALEN);
		key.parts |= IPRING_KEY_MAC;
	}
	return key;
}
