/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Conversations by their key, in bounded memory. */
#include <sys/param.h>

#include "key.h"
#include "tcp_counts.h"

enum { IN, OUT };

struct amount {
	uint64_t packets, bytes;
};

struct conversation {
	struct key key;
	struct amount recent[2]; /* in this interval */
	uint64_t earlier_bytes[2];
	/* Since 1970: the conversation's first packet, and this interval's first and last. */
	int64_t began_ns, first_ns, last_ns;
	uint32_t active; /* 0 if idle in this interval, or 1 + its place among the tally's active */
	uint8_t tcp_flags[2]; /* seen in this interval */
	bool begun;	      /* it has had a packet */
};

struct table {
	struct conversation *rows; /* in the order of their arrival */
	struct tcp_counts *tcp;	   /* in the same order; NULL without table_init_tcp() */
	uint32_t count, capacity;
	uint32_t *index; /* by hash, with linear probing: 1 + the row's number, or 0 */
	uint32_t index_bits;
	uint64_t seeds[KEY_WORDS]; /* secret, so that a sender cannot make keys collide */
};

/* The memory that a row can take, with its places in the index. */
#define TABLE_ROW_COST (sizeof(struct conversation) + 8 * sizeof(uint32_t))

/* table_free() is due even if this fails. */
int table_init(struct table *table, uint32_t capacity);
/* Gives each row of an empty table --tcp's counts. */
int table_init_tcp(struct table *table);
void table_free(struct table *table);

static inline struct tcp_counts *table_tcp(const struct table *table,
					   const struct conversation *row)
{
	return &table->tcp[row - table->rows];
}

/* The second half of table_row(). place is the free one that the search ended at. */
struct conversation *table_add(struct table *table, uint32_t *place, struct key key);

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

static always_inline uint64_t folded_product(uint64_t a, uint64_t b)
{
	unsigned __int128 product = (unsigned __int128)a * b;

	return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* Where in the index the search for a key begins. */
static always_inline uint32_t table_home(const struct table *table, const struct key *key)
{
	const uint64_t *seeds = table->seeds;
	uint64_t hash =
		folded_product(key->local.words[0] ^ seeds[0], key->remote.words[0] ^ seeds[1]);

	if (unlikely(key->parts & KEY_IPV6))
		hash += folded_product(key->local.words[1] ^ seeds[2],
				       key->remote.words[1] ^ seeds[3]);
	hash = folded_product(hash ^ key->ownership ^ seeds[4], key_ports_word(key) ^ seeds[5]);
	return hash * 0x9e3779b97f4a7c15 >> (64 - table->index_bits);
}

/* Asks the CPU to fetch the row that a search from this home would meet first. */
static always_inline void table_prefetch_row(const struct table *table, uint32_t home)
{
	const char *row = (const char *)&table->rows[(table->index[home] ?: table->count + 1) - 1];

	__builtin_prefetch(row, 1);
	__builtin_prefetch(row + sizeof(struct conversation) / 2, 1);
	__builtin_prefetch(row + sizeof(struct conversation) - 1, 1);
}

/* Where in the index the key is, or would go. */
static always_inline uint32_t *table_place(const struct table *table, const struct key *key)
{
	uint32_t at = table_home(table, key);

	while (table->index[at] &&
	       unlikely(!keys_equal(&table->rows[table->index[at] - 1].key, key)))
		at = (at + 1) & ((1U << table->index_bits) - 1);
	return &table->index[at];
}

/* Finds the row, or adds it. NULL if the table is full. Inline, to keep the key in registers. */
static always_inline struct conversation *table_row(struct table *table, struct key key)
{
	uint32_t *place = table_place(table, &key);

	return likely(*place) ? &table->rows[*place - 1] : table_add(table, place, key);
}

/* Keeps only the first rows, which the caller may have moved there. */
void table_keep(struct table *table, uint32_t count);

/* Begins the next interval. */
static inline void conversation_advance(struct conversation *row)
{
	row->active = 0;
	for (int way = IN; way <= OUT; way++) {
		row->earlier_bytes[way] += row->recent[way].bytes;
		row->recent[way] = (struct amount){ 0 };
		row->tcp_flags[way] = 0;
	}
}

static inline void conversation_add(struct conversation *sum, const struct conversation *part)
{
	for (int way = IN; way <= OUT; way++) {
		sum->recent[way].packets += part->recent[way].packets;
		sum->recent[way].bytes += part->recent[way].bytes;
		sum->earlier_bytes[way] += part->earlier_bytes[way];
		sum->tcp_flags[way] |= part->tcp_flags[way];
	}
	if (!part->active)
		return;
	sum->began_ns = sum->active ? MIN(sum->began_ns, part->began_ns) : part->began_ns;
	sum->first_ns = sum->active ? MIN(sum->first_ns, part->first_ns) : part->first_ns;
	sum->last_ns = sum->active ? MAX(sum->last_ns, part->last_ns) : part->last_ns;
	sum->active = part->active;
}
