/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * Counts each byte of an owner's connection once, and in and out as the owner does.
 *
 * The tally has a row for each point that a connection crosses, such as a veth, a bridge and the
 * uplink. Each row has a level, which rises by what it counts, and the connection's count is the
 * highest level. So a packet that reaches the next point only in the next interval adds nothing.
 */
#include "tally.h"

struct account {
	struct key point; /* of the row that is nearest to the owner, and names the connection */
	struct amount counted[2]; /* the highest level when this interval began */
	/* The same at two earlier moments. What was counted at the older has reached every point.
	 */
	struct amount marked[2], arrived[2];
	int64_t marked_ns;
	uint64_t interval; /* the latest in which it was active */
};

struct ledger {
	struct table table;	  /* by owner and connection */
	struct account *accounts; /* in the order of the table's rows */
	uint32_t *active;	  /* this interval's, by their place in both */
	uint32_t active_count;
	uint32_t forget_at;
	uint64_t interval;
	bool keeps_idle; /* for as long as the tally does, for the sake of their totals */
};

/* ledger_free() is due even if this fails, and accepts zeros. */
int ledger_init(struct ledger *ledger, struct tally *tally);
void ledger_free(struct ledger *ledger);

/* Counts the interval that the tally has just settled. */
void ledger_take(struct ledger *ledger, struct tally *tally);

/* Begins the next interval. Call it before the tally forgets the interfaces that are gone. */
void ledger_advance(struct ledger *ledger, const struct tally *tally, int64_t now_ns);

/* Forgets the connections that were idle in the latest interval, and have been since before_ns. */
void ledger_forget(struct ledger *ledger, const struct tally *tally, int64_t before_ns);

/* The connection at this place of the table, as its owner sees it. */
static inline struct conversation ledger_row(const struct ledger *ledger, uint32_t place)
{
	struct conversation row = ledger->table.rows[place];

	row.key = key_turned(ledger->accounts[place].point);
	return row;
}

/* Its counts for --tcp, which are those of the point that names it. */
static inline struct tcp_counts ledger_tcp(const struct ledger *ledger, const struct tally *tally,
					   uint32_t place)
{
	const struct key *point = &ledger->accounts[place].point;
	uint32_t found = *table_place(&tally->table, point);
	struct tcp_counts counts = { 0 };

	if (!found)
		return counts;
	counts = tally->table.tcp[found - 1];
	for (int way = IN; way <= OUT; way++)
		counts.retransmits[way] =
			tally->table.tcp[found - 1].retransmits[way ^ point->owner_is_remote];
	return counts;
}
