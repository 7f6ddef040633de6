/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Reduces a packet, or a sum, to what is needed to find its sockets. */
#include <netinet/in.h>
#include <string.h>

#include "macros.h"
#include "sockets.h"

#define FRAGMENT_PLACES 1024
#define BOTH_SIDES	(1 << SENDER | 1 << RECEIVER)

struct sighting {
	struct tuple tuple;
	uint64_t boot_ns;
	uint8_t direction; /* enum ipring_direction */
	uint8_t sides;	   /* a bit for each enum side at which there may be a socket */
	bool syn;	   /* without ACK */
	bool quoted;	   /* the tuple is of the packet that an ICMP error is about */
};

/* The latest first fragments, since the others have no ports. Starts zeroed. */
struct fragments {
	struct first_fragment {
		struct sighting sighting;
		uint32_t id;
	} firsts[FRAGMENT_PLACES];
};

static inline void set_tuple(struct tuple *tuple, const uint8_t *src, const uint8_t *dst,
			     struct tuple ports_and_proto)
{
	uint32_t src4, dst4;

	*tuple = ports_and_proto;
	if (ports_and_proto.ipv6) {
		memcpy(tuple->src, src, sizeof(tuple->src));
		memcpy(tuple->dst, dst, sizeof(tuple->dst));
		return;
	}
	memcpy(&src4, src, sizeof(src4));
	memcpy(&dst4, dst, sizeof(dst4));
	tuple->src[0] = address_word(src4);
	tuple->dst[0] = address_word(dst4);
}

/* Of a packet or a sum, which name these fields alike. */
#define SIGHT_PORTS(sighting, seen, source_port, destination_port) \
	set_tuple(&(sighting)->tuple, (seen)->src, (seen)->dst,    \
		  (struct tuple){ .sport = (source_port),          \
				  .dport = (destination_port),     \
				  .proto = (seen)->proto,          \
				  .ipv6 = (seen)->family == AF_INET6 })

bool sight_rare_packet(struct sighting *sighting, const struct ipring_packet *packet,
		       struct fragments *fragments);

/* boot_ns is set already. Returns false for a packet that no socket can have. */
static inline bool sight_packet(struct sighting *sighting, const struct ipring_packet *packet,
				struct fragments *fragments)
{
	const uint8_t flags = packet->has & IPRING_HAS_TCP ? packet->tcp.flags : 0;

	sighting->direction = packet->direction;
	sighting->sides = BOTH_SIDES;
	sighting->syn = (flags & (IPRING_TCP_SYN | IPRING_TCP_ACK)) == IPRING_TCP_SYN;
	sighting->quoted = false;
	if (unlikely(!(packet->has & IPRING_HAS_PORTS) || packet->more_fragments))
		return sight_rare_packet(sighting, packet, fragments);
	SIGHT_PORTS(sighting, packet, packet->sport, packet->dport);
	return true;
}

/* The sighting is zeroed but for boot_ns. */
static inline void sight_sum(struct sighting *sighting, const struct ipring_sum *sum)
{
	sighting->direction = sum->direction;
	sighting->sides = BOTH_SIDES;
	SIGHT_PORTS(sighting, sum, sum->sport, sum->dport);
}
