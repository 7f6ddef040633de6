// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "kernel_drops.h"

#include <stdio.h>
#include <stdlib.h>

#include "memory_bound.h"

/* Counts that only "other" rows may take. Of them, REASONS_MAX are the nameless interface's. */
#define RESERVED_COUNTS 1024

_Static_assert(HASH_ROW_COST + sizeof(uint32_t) + sizeof(struct reason_count) <= DROP_COUNT_SIZE,
	       "see flow_row_cost()");

#define for_each_count(count, table, key)                                                \
	for (const struct reason_count *(count) = &(table)->counts[list_of(table, key)]; \
	     (count) != (table)->counts; (count) = &(table)->counts[(count)->next])

/* Each key has a count, so the keys never run out first. */
static bool drop_table_init(struct drop_table *table, uint32_t capacity)
{
	table->capacity = capacity;
	table->lists = calloc(capacity, sizeof(*table->lists));
	table->counts = calloc(capacity + 1, sizeof(*table->counts));
	return !flow_hash_init(&table->keys, capacity) && table->lists && table->counts;
}

static void drop_table_free(struct drop_table *table)
{
	flow_hash_free(&table->keys);
	free(table->lists);
	free(table->counts);
}

void drop_table_clear(struct drop_table *table)
{
	if (table->used)
		flow_hash_keep(&table->keys, 0);
	table->used = 0;
}

static uint32_t list_of(const struct drop_table *table, const struct key *key)
{
	uint32_t found = table->used ? *flow_hash_bucket(&table->keys, key) : 0;

	return found ? table->lists[found - 1] : 0;
}

/* Returns false if that would leave fewer than reserved counts free. */
static bool drop_table_add(struct drop_table *table, struct key key, uint32_t reason,
			   uint64_t packets, uint32_t reserved)
{
	const uint32_t first = list_of(table, &key);

	for (uint32_t at = first; at; at = table->counts[at].next) {
		if (table->counts[at].reason == reason) {
			table->counts[at].packets += packets;
			return true;
		}
	}
	if (table->used + reserved >= table->capacity)
		return false;
	table->counts[++table->used] = (struct reason_count){ packets, reason, first };
	table->lists[flow_hash_row(&table->keys, key) - table->keys.rows] = table->used;
	return true;
}

uint64_t drop_table_packets(const struct drop_table *table, const struct key *key)
{
	uint64_t packets = 0;

	for_each_count (count, table, key)
		packets += count->packets;
	return packets;
}

/* Merging never makes more counts than it takes, so it finds room. */
void drop_table_merge(struct drop_table *to, struct key to_key, const struct drop_table *from,
		      const struct key *from_key)
{
	for_each_count (count, from, from_key)
		drop_table_add(to, to_key, count->reason, count->packets, 0);
}

struct kernel_drops *kernel_drops_new(uint32_t rows, bool keeps_totals)
{
	const uint32_t capacity = rows / ROWS_PER_DROP_COUNT + RESERVED_COUNTS;
	struct kernel_drops *drops = calloc(1, sizeof(*drops));

	if (drops && drop_table_init(&drops->rows, capacity) &&
	    drop_table_init(&drops->groups, capacity) &&
	    (!keeps_totals || (drop_table_init(&drops->spare, capacity) &&
			       drop_table_init(&drops->snapshot, 2 * capacity))))
		return drops;
	kernel_drops_free(drops);
	return NULL;
}

void kernel_drops_free(struct kernel_drops *drops)
{
	if (!drops)
		return;
	drop_table_free(&drops->rows);
	drop_table_free(&drops->groups);
	drop_table_free(&drops->spare);
	drop_table_free(&drops->snapshot);
	free(drops);
}

/* A file may name any number of reasons, so the last place stands for all that have none. */
static uint32_t number_of_reason(struct kernel_drops *drops, const char *name)
{
	for (uint32_t reason = 0; reason < drops->reason_count; reason++)
		if (!strcmp(drops->reasons[reason], name))
			return reason;
	if (drops->reason_count == REASONS_MAX)
		return REASONS_MAX - 1;
	if (drops->reason_count == REASONS_MAX - 1)
		name = "other";
	snprintf(drops->reasons[drops->reason_count], sizeof(*drops->reasons), "%s", name);
	return drops->reason_count++;
}

void kernel_drops_count(struct kernel_drops *drops, struct flow_table *table, struct key key,
			const char *name, uint64_t packets, int64_t time_ns)
{
	const uint32_t reason = number_of_reason(drops, name);
	struct interface *interface = &table->interfaces[key.interface];

	if (!(key.parts & IPRING_KEY_OTHER) &&
	    drop_table_add(&drops->rows, key, reason, packets, RESERVED_COUNTS))
		return;
	if (!drop_table_add(&drops->rows, interface->other.key, reason, packets, REASONS_MAX)) {
		interface = flow_table_nameless_interface(table);
		drop_table_add(&drops->rows, interface->other.key, reason, packets, 0);
	}
	flow_table_activate_other(table, interface, time_ns);
}

void kernel_drops_settle(struct kernel_drops *drops, const struct flow_table *table)
{
	struct drop_table before = drops->rows;

	drops->rows = drops->spare;
	drop_table_clear(&drops->rows);
	for (uint32_t i = 0; i < before.keys.count; i++) {
		const struct key *key = &before.keys.rows[i].key;
		const struct interface *interface = &table->interfaces[key->interface];
		const bool has_row = *flow_hash_bucket(&table->hash, key);

		/* The number of one that is gone will be another's. */
		if (!interface->gone)
			drop_table_merge(&drops->rows, has_row ? *key : interface->other.key,
					 &before, key);
	}
	drops->spare = before;
}

void kernel_drops_snapshot(struct kernel_drops *drops, const struct flow_table *table,
			   const struct dedup_table *dedup)
{
	drop_table_clear(&drops->snapshot);
	for (uint32_t i = 0; i < drops->rows.keys.count; i++) {
		const struct key *key = &drops->rows.keys.rows[i].key;
		struct key connection;

		drop_table_merge(&drops->snapshot, *key, &drops->rows, key);
		if (key->owner && dedup_key_of(dedup, table, key, &connection))
			drop_table_merge(&drops->snapshot, connection, &drops->rows, key);
	}
}

void kernel_drops_select(struct kernel_drops *drops, const struct drop_table *from,
			 const struct key *key)
{
	for_each_count (count, from, key)
		drops->selected[count->reason] += count->packets;
}

static int largest_first(const void *left, const void *right)
{
	const struct ipring_drop_count *a = left, *b = right;

	if (a->packets != b->packets)
		return a->packets > b->packets ? -1 : 1;
	return strcmp(a->reason, b->reason);
}

static const struct ipring_drop_count *end_list(struct ipring_drop_count *list, size_t len)
{
	if (!len)
		return NULL;
	qsort(list, len, sizeof(*list), largest_first);
	list[len] = (struct ipring_drop_count){ 0 };
	return list;
}

const struct ipring_drop_count *kernel_drops_selected(struct kernel_drops *drops)
{
	size_t len = 0;

	for (uint32_t reason = 0; reason < drops->reason_count; reason++)
		if (drops->selected[reason])
			drops->of_query[len++] =
				(struct ipring_drop_count){ drops->reasons[reason],
							    drops->selected[reason] };
	return end_list(drops->of_query, len);
}

const struct ipring_drop_count *
kernel_drops_of(struct kernel_drops *drops, const struct drop_table *from, const struct key *key)
{
	size_t len = 0;

	for_each_count (count, from, key)
		drops->of_record[len++] =
			(struct ipring_drop_count){ drops->reasons[count->reason], count->packets };
	return end_list(drops->of_record, len);
}
