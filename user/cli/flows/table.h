/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Conversations by their key, in bounded memory. */
#include "cli.h"

enum key_parts {
	KEY_PROTO = 1 << 0,
	KEY_LOCAL = 1 << 1,
	KEY_REMOTE = 1 << 2,
	KEY_LOCAL_PORT = 1 << 3,
	KEY_REMOTE_PORT = 1 << 4,
	KEY_OTHER = 1 << 5, /* all that has no row of its own */
};

/* The parts that it does not have are 0. */
struct key {
	uint8_t local[4], remote[4];
	uint16_t local_port, remote_port;
	uint16_t interface; /* among struct tally's */
	uint8_t proto;
	uint8_t parts;
};

enum { IN, OUT };

struct amount {
	uint64_t packets, bytes;
};

struct conversation {
	struct key key;
	struct amount recent[2]; /* in this interval */
	uint64_t earlier_bytes[2];
	uint32_t idle_intervals;
};

struct table {
	struct conversation *rows; /* in the order of their arrival */
	uint32_t count, capacity;
	uint32_t *index; /* by hash, with linear probing: 1 + the row's number, or 0 */
	uint32_t index_bits;
	uint64_t seeds[2]; /* secret, so that a sender cannot make keys collide */
};

/* table_free() is due even if this fails. */
int table_init(struct table *table, uint32_t capacity);
void table_free(struct table *table);

/* Finds the row, or adds it. NULL if the table is full. */
struct conversation *table_row(struct table *table, struct key key);

/* Keeps only the first rows, which the caller may have moved there. */
void table_keep(struct table *table, uint32_t count);

static inline void conversation_add(struct conversation *sum, const struct conversation *part)
{
	for (int way = IN; way <= OUT; way++) {
		sum->recent[way].packets += part->recent[way].packets;
		sum->recent[way].bytes += part->recent[way].bytes;
		sum->earlier_bytes[way] += part->earlier_bytes[way];
	}
}
