/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * What the kernel dropped, by row and reason. Few rows have any, so the counts are kept apart from
 * the rows, under the same keys.
 */
#include "dedup_table.h"

#define REASONS_MAX IPRING_DROP_REASONS_MAX

/* Each key has a list of counts. Lists are linked by position in counts, where 0 is none. */
struct drop_table {
	struct flow_hash keys;
	uint32_t *lists; /* in the order of the keys */
	struct reason_count {
		uint64_t packets;
		uint32_t reason, next;
	} *counts;
	uint32_t used, capacity;
};

/* Begins zeroed. */
struct kernel_drops {
	struct drop_table rows;		   /* of this interval; with totals, since each row began */
	struct drop_table groups;	   /* of the latest query */
	struct drop_table spare, snapshot; /* only with totals */
	char reasons[REASONS_MAX][IPRING_DROP_NAME_MAX + 1];
	uint32_t reason_count;
	uint64_t selected[REASONS_MAX]; /* the latest query's sums */
	struct ipring_drop_count of_record[REASONS_MAX + 1], of_query[REASONS_MAX + 1];
};

/* rows is the flow table's capacity. NULL if memory is short. */
struct kernel_drops *kernel_drops_new(uint32_t rows, bool keeps_totals);
/* Accepts NULL. */
void kernel_drops_free(struct kernel_drops *drops);

/* Counts in the row with this key, or without room in an "other" row, which it makes active. */
void kernel_drops_count(struct kernel_drops *drops, struct flow_table *table, struct key key,
			const char *reason, uint64_t packets, int64_t time_ns);

/* With totals: gives "other" the counts of the rows that the flow table has forgotten. */
void kernel_drops_settle(struct kernel_drops *drops, const struct flow_table *table);

/* Copies the counts, and adds them under the keys of the dedup table's rows. */
void kernel_drops_snapshot(struct kernel_drops *drops, const struct flow_table *table,
			   const struct dedup_table *dedup);

/* Adds a key's counts to the query's sums. */
void kernel_drops_select(struct kernel_drops *drops, const struct drop_table *from,
			 const struct key *key);

/* These two return a list as in struct ipring_flow_record, which lasts until their next call. */
const struct ipring_drop_count *kernel_drops_selected(struct kernel_drops *drops);
const struct ipring_drop_count *
kernel_drops_of(struct kernel_drops *drops, const struct drop_table *from, const struct key *key);

void drop_table_clear(struct drop_table *table);
/* The sum over all reasons. */
uint64_t drop_table_packets(const struct drop_table *table, const struct key *key);
/* Adds the counts of a key in one table to those of a key in another. */
void drop_table_merge(struct drop_table *to, struct key to_key, const struct drop_table *from,
		      const struct key *from_key);
