/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* What --tcp counts. It lies beside the rows, so that a row is no larger without it. */
#include <netinet/in.h>

#include "table.h"

struct tcp_counts {
	uint64_t retransmits[2];
	uint64_t resets, zero_windows, unanswered;
	uint64_t handshakes, handshakes_ns;
};

/* Counts by the key of their row. A row to which nothing has happened needs no entry. */
struct tcp_table {
	struct table keys;
	struct tcp_counts *counts; /* in the order of the keys */
};

/* tcp_table_free() is due even if this fails. */
int tcp_table_init(struct tcp_table *table, uint32_t capacity);
void tcp_table_free(struct tcp_table *table);
void tcp_table_clear(struct tcp_table *table);

/* The capacity must allow for every key. */
void tcp_table_add(struct tcp_table *table, struct key key, const struct tcp_counts *counts);

/* Adds to a group what the other table has for one of its rows. */
void tcp_table_add_row(struct tcp_table *sums, const struct key *group,
		       const struct tcp_table *table, const struct key *row);

void tcp_table_copy(struct tcp_table *copy, const struct tcp_table *table);

/* Zeros for a key that has no entry. A row of the ledger has those of the point that names it. */
struct tcp_counts tcp_table_get(const struct tcp_table *table, const struct key *key);

/* The mean. Call it only if there was a handshake. */
static inline uint64_t tcp_handshake_us(const struct tcp_counts *counts)
{
	return (counts->handshakes_ns / counts->handshakes + 500) / 1000;
}

/* Whether the row is TCP's, or a sum of several protocols. */
static inline bool may_be_tcp(const struct key *key)
{
	return key->proto == IPPROTO_TCP ||
	       (!key->proto && !(key->parts & (KEY_LOCAL | KEY_ETHERTYPE | KEY_MAC)));
}
