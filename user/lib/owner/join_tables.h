/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* What the join of packets and owners remembers: sockets and their tuples. */
#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "hash.h"
#include "ipring.h"
#include "macros.h"
#include "owner.h"
#include "owners/event.h"
#include "tuple.h"

/* history.c: who held something, and since when. The usual single holder takes no allocation. */

/* It lasts until the next one begins. */
struct period {
	uint64_t since_ns : 61;
	uint64_t how : 3; /* the caller's own flags */
	void *holder;	  /* NULL if it is not known */
};

/* Starts zeroed, and must not be moved. */
struct history {
	struct period *periods;
	uint32_t count, capacity;
	struct period only;
};

/* Gives up a history's reference to a holder. It must accept NULL. */
typedef void (*holder_release)(void *holder);

/*
 * Appends the period, no earlier than the last, and takes over its reference even if it fails for
 * lack of memory. Periods that ended before forget_ns may be dropped.
 */
bool history_add(struct history *history, struct period period, uint64_t forget_ns,
		 holder_release release);
void history_free(struct history *history, holder_release release);

/* How many periods have begun by this time. */
static inline uint32_t history_begun(const struct history *history, uint64_t boot_ns)
{
	uint32_t low = 0, high = history->count;

	if (high == 1)
		return history->periods->since_ns <= boot_ns;
	while (low < high) {
		uint32_t middle = (low + high) / 2;

		if (history->periods[middle].since_ns <= boot_ns)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static inline struct period *history_last(const struct history *history)
{
	return history->count ? &history->periods[history->count - 1] : NULL;
}

/* sockets.c: the sockets that events have named, and what is certain about their users. */

#define SOCKET_BUCKETS (1 << 18)
#define SOCKETS_MAX    (1 << 19)
#define STILL_OPEN     UINT64_MAX

enum side { SENDER, RECEIVER, SIDES };

struct socket {
	uint64_t closed_ns;
	struct owner *owner;	 /* the keys that its users share; NULL if one is not known */
	struct socket *listener; /* that made it, until it has a user of its own */
	bool has_user;		 /* if only one that holds it */
	bool used;		 /* to send or read, so those that only hold it no longer count */
	bool served;		 /* a listener, whose owner includes the users of its connections */
	bool heard_of;		 /* since sockets_begin_sweep() */
	uint32_t references;	 /* of flows, and one from its first user until it is closed */
	uint64_t created_ns;	 /* 0 if that was not seen */
	uint64_t address_id, cookie;
	struct socket *next, **link;
	struct sockets *table;
};

struct known_process {
	uint64_t process;
	struct owner *owner;
};

/* Starts zeroed, with choice and count_max set. */
struct sockets {
	struct owner_choice *choice;
	uint32_t count, count_max;
	bool overflowed; /* a socket has ever found no room */
	/*
	 * Indexed like the kernel's dedup cache. The entry that was displaced last is kept too,
	 * since an event from another CPU may still name it.
	 */
	struct known_process processes[DEDUP_PROCESSES][2];
	struct socket *buckets[SOCKET_BUCKETS];
};

/* These return false if memory is short. */
bool sockets_add_process(struct sockets *sockets, const struct process_event *event);
bool sockets_add_user(struct sockets *sockets, const struct user_event *event);
void sockets_close(struct sockets *sockets, const struct socket_event *event);

/* The open socket at this address in the kernel, if it has this cookie. Otherwise NULL. */
const struct socket *sockets_find(const struct sockets *sockets, uint64_t address, uint64_t cookie);

/* Returns a reference to the event's socket, or NULL if there is no room for it. */
struct socket *sockets_hold(struct sockets *sockets, const struct socket_event *event);
/* Accepts NULL. */
void socket_release(void *socket);

/*
 * A datagram socket is known to be closed only when another gets its address. To find the others,
 * scan the open sockets between these two calls.
 */
void sockets_begin_sweep(struct sockets *sockets);
void sockets_end_sweep(struct sockets *sockets, uint64_t boot_ns);

/* Takes over the reference to the listener. Returns false if memory is short. */
bool socket_set_listener(struct socket *socket, struct socket *listener);

/* Forgets everything. No flow may refer to a socket any more. */
void sockets_clear(struct sockets *sockets);

static inline bool socket_is_in_use(const struct socket *socket)
{
	return socket->closed_ns == STILL_OPEN && socket->has_user;
}

/* A connection with no user yet gets what is certain about those that took the earlier ones. */
static inline struct owner *socket_owner(const struct socket *socket, bool offered)
{
	if (socket->listener) {
		socket = socket->listener;
		offered = true;
	}
	return offered && !socket->served ? NULL : socket->owner;
}

/* lookup_key.c: reduces a packet, or a sum, to what is needed to find its sockets. */

#define FRAGMENT_CACHE_SIZE 1024
#define BOTH_SIDES	    (1 << SENDER | 1 << RECEIVER)

struct lookup_key {
	struct tuple tuple;
	uint64_t boot_ns;
	uint32_t ifindex;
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
 * boot_ns and ifindex are set already. tunnels is tunnels_hash(), or 0 outside any. Returns false
 * for a packet that no socket can have.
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
	key->ifindex = sum->iface->index;
	key->direction = sum->direction;
	key->sides = BOTH_SIDES;
	SET_KEY_TUPLE(key, sum, sum->sport, sum->dport);
}

/* tuples.c: the table from a tuple to the sockets that have sent it. */

#define TUPLE_BUCKET_BITS 18

/* A closed connection still has packets while it is in TIME_WAIT, or waits for the last FIN. */
#define LINGER_NS (65 * NS_PER_SEC)
/* A packet may wait this long for the address of the next hop, after its socket has gone. */
#define RESOLVING_NS (3 * NS_PER_SEC)

struct tuple_entry {
	struct tuple tuple;
	struct tuple_entry *next; /* in its bucket, which a tuple shares with its mirror */
	uint64_t seen_ns;	  /* of the last packet; 0 if there was none */
	uint64_t until_ns;	  /* when the lease of a datagram flow ends; else STILL_OPEN */
	uint64_t over_ns;	  /* when a new SYN ended the earlier periods; or 0 */
	uint64_t serial;
	struct history sockets; /* how is enum flow_start */
	uint32_t netns, link;	/* as in a flow_event */
	bool member;		/* of a broadcast or multicast, which has an entry for each */
	struct tuple_entry *next_to_check;
};

/* Starts zeroed, with sockets, dedup cache, seeds and count_max set. */
struct tuples {
	struct sockets *sockets;
	struct dedup_cache *dedup;
	uint64_t seeds[2];
	uint64_t forget_ns; /* no earlier time will be asked about */
	uint64_t last_serial;
	uint32_t count, count_max;
	struct tuple_entry *first_to_check, *last_to_check;
	struct tuple_entry *buckets[1 << TUPLE_BUCKET_BITS];
};

/* Returns false if memory is short. */
bool tuples_add_end(struct tuples *tuples, const struct flow_event *event);
void tuples_clear(struct tuples *tuples);

static inline uint64_t hash_of_end(const uint64_t seeds[2], const __u64 address[2], uint64_t port)
{
	return folded_product(address[0] ^ seeds[0], address[1] ^ port ^ seeds[1]);
}

/* The same for a tuple and its mirror. */
static always_inline uint64_t hash_of_ends(const uint64_t seeds[2], const struct tuple *tuple)
{
	const uint64_t sum = hash_of_end(seeds, tuple->src, tuple->sport) +
			     hash_of_end(seeds, tuple->dst, tuple->dport);

	return sum * (seeds[0] | 1);
}

static inline struct tuple_entry **tuples_bucket(struct tuples *tuples, const struct tuple *tuple)
{
	return &tuples->buckets[hash_of_ends(tuples->seeds, tuple) >> (64 - TUPLE_BUCKET_BITS)];
}

static inline bool tuples_equal(const struct tuple *one, const struct tuple *other)
{
	return one->rest == other->rest &&
	       !((one->src[0] ^ other->src[0]) | (one->dst[0] ^ other->dst[0]) |
		 (one->src[1] ^ other->src[1]) | (one->dst[1] ^ other->dst[1]));
}
