/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * Counts each byte of an owner's connection once, and in and out as the owner does.
 *
 * The flow table has a row for each observation point that a connection crosses, such as a veth, a
 * bridge and the uplink. Each row has a high-water mark, which rises by what it counts, and the
 * connection's count is the highest high-water mark. So a packet that reaches the next point only
 * in the next interval adds nothing.
 */
#include "ended_totals.h"
#include "flow_table.h"

struct dedup_entry {
	struct key observed; /* of the row that is nearest to the owner, and names the connection */
	struct ipring_amount counted[2]; /* the highest high-water mark when this interval began */
	/* counted at two earlier times. Packets counted by the older have crossed every point. */
	struct ipring_amount checkpoint[2], arrived[2];
	int64_t checkpoint_ns;
	uint64_t interval; /* the latest in which it was active */
};

struct dedup_table {
	struct flow_hash hash;	     /* by owner and connection */
	struct dedup_entry *entries; /* in the order of the table's rows */
	uint32_t *active;	     /* this interval's, by their position in both */
	uint32_t active_count;
	uint32_t forget_at;
	uint64_t interval;
	bool keeps_idle; /* for as long as the flow table does, for the sake of their totals */
	struct ended_totals ended; /* with keeps_idle: what it has forgotten */
};

/* dedup_free() is due even if this fails, and accepts zeros. */
int dedup_init(struct dedup_table *dedup, struct flow_table *table);
void dedup_free(struct dedup_table *dedup);

/* Counts the interval that the flow table has just settled. */
void dedup_take(struct dedup_table *dedup, struct flow_table *table);

/* Begins the next interval. Call it before the flow table forgets the interfaces that are gone. */
void dedup_advance(struct dedup_table *dedup, const struct flow_table *table, int64_t now_ns);

/* Forgets the connections that were idle in the latest interval, and have been since before_ns. */
void dedup_forget(struct dedup_table *dedup, const struct flow_table *table, int64_t before_ns);

/* Finds the key that dedup_row() gives the connection of the flow table's row with this key. */
bool dedup_key_of(const struct dedup_table *dedup, const struct flow_table *table,
		  const struct key *observed, struct key *key);

/* The connection at this position of the table, as its owner sees it. */
static inline struct conversation dedup_row(const struct dedup_table *dedup, uint32_t position)
{
	struct conversation row = dedup->hash.rows[position];

	row.key = key_turned(dedup->entries[position].observed);
	return row;
}

/* Its counts of TCP, which are those of the point that names it. */
static inline struct ipring_tcp_counts dedup_tcp(const struct dedup_table *dedup,
						 const struct flow_table *table, uint32_t position)
{
	const struct key *observed = &dedup->entries[position].observed;
	uint32_t found = table->hash.tcp ? *flow_hash_bucket(&table->hash, observed) : 0;
	struct ipring_tcp_counts counts = { 0 };

	if (!found)
		return counts;
	counts = table->hash.tcp[found - 1];
	for (int dir = IN; dir <= OUT; dir++)
		counts.retransmits[dir] =
			table->hash.tcp[found - 1].retransmits[dir ^ observed->owner_is_remote];
	return counts;
}
