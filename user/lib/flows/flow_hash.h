/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Conversations by their key, in bounded memory. */
#include <netinet/in.h>
#include <sys/param.h>

#include "key.h"
#include "tcp_counts.h"

enum { IN = IPRING_FLOW_IN, OUT = IPRING_FLOW_OUT };

struct conversation {
	struct key key;
	struct ipring_amount recent[2]; /* in this interval */
	uint64_t earlier_bytes[2];
	/* Since 1970: the conversation's first packet, and this interval's first and last. */
	int64_t began_ns, first_ns, last_ns;
	uint32_t active; /* 0 if idle in this interval, or 1 + its position among the flow table's
			    active */
	uint8_t tcp_flags[2]; /* seen in this interval */
	bool begun;	      /* it has had a packet */
};

struct flow_hash {
	struct conversation *rows;     /* in the order of their arrival */
	struct ipring_tcp_counts *tcp; /* in the same order; NULL without flow_hash_init_tcp() */
	uint32_t count, capacity;
	uint32_t *index; /* by hash, with linear probing: 1 + the row's number, or 0 */
	uint32_t index_bits;
	uint64_t seeds[KEY_WORDS]; /* secret, so that a sender cannot make keys collide */
};

/* The memory that a row can take, with its buckets in the index. */
#define HASH_ROW_COST (sizeof(struct conversation) + 8 * sizeof(uint32_t))

/* flow_hash_free() is due even if this fails. */
int flow_hash_init(struct flow_hash *hash, uint32_t capacity);
/* Gives each row of an empty table TCP's counts. */
int flow_hash_init_tcp(struct flow_hash *hash);
void flow_hash_free(struct flow_hash *hash);

static inline struct ipring_tcp_counts *flow_hash_tcp(const struct flow_hash *hash,
						      const struct conversation *row)
{
	return &hash->tcp[row - hash->rows];
}

/* The second half of flow_hash_row(). position is the free one that the search ended at. */
struct conversation *flow_hash_add(struct flow_hash *hash, uint32_t *position, struct key key);

/* This word holds all but the addresses and the owner. */
static always_inline uint64_t key_ports_word(const struct key *key)
{
	uint64_t word;

	memcpy(&word, (const char *)key + offsetof(struct key, local_port), sizeof(word));
	return word;
}

static always_inline bool keys_equal(const struct key *a, const struct key *b)
{
	return !((a->local.words[0] ^ b->local.words[0]) | (a->local.words[1] ^ b->local.words[1]) |
		 (a->remote.words[0] ^ b->remote.words[0]) |
		 (a->remote.words[1] ^ b->remote.words[1]) |
		 (key_ports_word(a) ^ key_ports_word(b)) | (a->ownership ^ b->ownership));
}

/* It holds whatever the size of the index. */
static always_inline uint64_t flow_hash_of(const struct flow_hash *hash, const struct key *key)
{
	const uint64_t *seeds = hash->seeds;
	uint64_t mix =
		folded_product(key->local.words[0] ^ seeds[0], key->remote.words[0] ^ seeds[1]);

	if (unlikely(key->parts & IPRING_KEY_IPV6))
		mix += folded_product(key->local.words[1] ^ seeds[2],
				      key->remote.words[1] ^ seeds[3]);
	mix = folded_product(mix ^ key->ownership ^ seeds[4], key_ports_word(key) ^ seeds[5]);
	return mix * GOLDEN_RATIO;
}

/* Where in the index the search for a key with this hash begins. */
static always_inline uint32_t flow_hash_home(const struct flow_hash *hash, uint64_t of_key)
{
	return of_key >> (64 - hash->index_bits);
}

/* Asks the CPU to fetch the row that a search from this home would meet first. */
static always_inline void flow_hash_prefetch_row(const struct flow_hash *hash, uint32_t home)
{
	const char *row = (const char *)&hash->rows[(hash->index[home] ?: hash->count + 1) - 1];

	__builtin_prefetch(row, 1);
	__builtin_prefetch(row + sizeof(struct conversation) / 2, 1);
	__builtin_prefetch(row + sizeof(struct conversation) - 1, 1);
}

/* Where in the index the key is, or would go. */
static always_inline uint32_t *flow_hash_search(const struct flow_hash *hash, const struct key *key,
						uint64_t of_key)
{
	uint32_t at = flow_hash_home(hash, of_key);

	while (hash->index[at] && unlikely(!keys_equal(&hash->rows[hash->index[at] - 1].key, key)))
		at = (at + 1) & ((1U << hash->index_bits) - 1);
	return &hash->index[at];
}

static always_inline uint32_t *flow_hash_bucket(const struct flow_hash *hash, const struct key *key)
{
	return flow_hash_search(hash, key, flow_hash_of(hash, key));
}

/* Finds the row, or adds it. NULL if the table is full. Inline, to keep the key in registers. */
static always_inline struct conversation *flow_hash_row(struct flow_hash *hash, struct key key)
{
	uint32_t *position = flow_hash_bucket(hash, &key);

	return likely(*position) ? &hash->rows[*position - 1] : flow_hash_add(hash, position, key);
}

/* Keeps only the first rows, which the caller may have moved there. */
void flow_hash_keep(struct flow_hash *hash, uint32_t count);

/* Begins the next interval. */
static inline void conversation_advance(struct conversation *row)
{
	row->active = 0;
	for (int dir = IN; dir <= OUT; dir++) {
		row->earlier_bytes[dir] += row->recent[dir].bytes;
		row->recent[dir] = (struct ipring_amount){ 0 };
		row->tcp_flags[dir] = 0;
	}
}

static inline void conversation_add(struct conversation *sum, const struct conversation *part)
{
	for (int dir = IN; dir <= OUT; dir++) {
		sum->recent[dir].packets += part->recent[dir].packets;
		sum->recent[dir].bytes += part->recent[dir].bytes;
		sum->earlier_bytes[dir] += part->earlier_bytes[dir];
		sum->tcp_flags[dir] |= part->tcp_flags[dir];
	}
	if (!part->active)
		return;
	sum->began_ns = sum->active ? MIN(sum->began_ns, part->began_ns) : part->began_ns;
	sum->first_ns = sum->active ? MIN(sum->first_ns, part->first_ns) : part->first_ns;
	sum->last_ns = sum->active ? MAX(sum->last_ns, part->last_ns) : part->last_ns;
	sum->active = part->active;
}

/* Whether the row is TCP's, or a sum of several protocols. */
static inline bool may_be_tcp(const struct key *key)
{
	return key->proto == IPPROTO_TCP ||
	       (!key->proto &&
		!(key->parts & (IPRING_KEY_LOCAL | IPRING_KEY_ETHERTYPE | IPRING_KEY_MAC)));
}

static inline uint64_t total_bytes(const struct conversation *row, int dir)
{
	return row->earlier_bytes[dir] + row->recent[dir].bytes;
}
