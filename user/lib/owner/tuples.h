/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The table from a tuple to the sockets that have sent it, and to its NAT tuple. */
#include "hash.h"
#include "macros.h"
#include "nat.h"
#include "sockets.h"

#define TUPLE_BUCKET_BITS 18

/* A closed connection still has packets while it is in TIME_WAIT, or waits for the last FIN. */
#define LINGER_NS (65 * NS_PER_SEC)
/* A packet may wait this long for the address of the next hop, after its socket has gone. */
#define RESOLVING_NS (3 * NS_PER_SEC)

struct tuple_entry {
	struct tuple tuple;
	struct tuple_entry *next; /* in its bucket, which a tuple shares with its mirror */
	uint64_t seen_ns;	  /* of the last packet; 0 if there was none */
	bool is_nat;
	uint32_t netns; /* of a socket's entry */
	union {
		struct end {
			struct history sockets; /* how is enum flow_start */
			uint64_t over_ns;	/* when a new SYN ended the earlier periods; or 0 */
			uint64_t serial;
			uint32_t dedup_index;
			uint32_t cleared_s; /* when its dedup entry was cleared, rounded up; or 0 */
		} end;
		struct nat_tuple {
			struct tuple other;
			uint64_t since_ns, until_ns; /* an interval that includes the real one */
		} nat;
	};
	struct tuple_entry *next_to_check;
};

/* Starts zeroed, with sockets, dedup cache, seeds and count_max set. */
struct tuples {
	struct sockets *sockets;
	struct dedup_cache *dedup;
	uint64_t seeds[2];
	uint64_t now_ns;    /* when the reading of these events began */
	uint64_t forget_ns; /* no earlier time will be asked about */
	uint64_t last_serial;
	uint32_t count, count_max;
	struct tuple_entry *first_to_check, *last_to_check;
	struct tuple_entry *buckets[1 << TUPLE_BUCKET_BITS];
};

/* These return false if memory is short. */
bool tuples_add_end(struct tuples *tuples, const struct flow_event *event);
bool tuples_add_conntrack(struct tuples *tuples, const struct conntrack_entry *conntrack,
			  uint64_t after_ns, uint64_t before_ns);

/* Forgets either all NAT entries or all the others. */
void tuples_clear(struct tuples *tuples, bool nat_entries);

static inline uint64_t hash_of_end(const uint64_t seeds[2], const __u64 address[2], uint64_t port)
{
	return folded_product(address[0] ^ seeds[0], address[1] ^ port ^ seeds[1]);
}

static inline struct tuple_entry **tuples_bucket(struct tuples *tuples, const struct tuple *tuple)
{
	uint64_t hash = hash_of_end(tuples->seeds, tuple->src, tuple->sport) +
			hash_of_end(tuples->seeds, tuple->dst, tuple->dport);

	return &tuples->buckets[hash * (tuples->seeds[0] | 1) >> (64 - TUPLE_BUCKET_BITS)];
}

static inline bool tuples_equal(const struct tuple *one, const struct tuple *other)
{
	return one->rest == other->rest &&
	       !((one->src[0] ^ other->src[0]) | (one->dst[0] ^ other->dst[0]) |
		 (one->src[1] ^ other->src[1]) | (one->dst[1] ^ other->dst[1]));
}
