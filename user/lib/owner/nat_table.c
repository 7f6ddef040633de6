// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "nat_table.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/random.h>

#include "join_tables.h"

/* The longest from a packet's time stamp until it is seen to be translated. */
#define TRANSLATING_NS (50 * NS_PER_MS)
#define RECORDS_MAX    (1 << 17)
#define STEPS_MAX      256 /* so that a flood of one tuple cannot hold up the reader */

enum { BEFORE, AFTER };

/* Records are numbered from 1. Each is in two chains, newest first: one for each of its tuples. */
struct nat_record {
	struct translation translation;
	uint64_t older[2];
};

int nat_table_init(struct nat_table *table, uint64_t size, uint64_t lifetime_ns)
{
	uint64_t capacity = RECORDS_MAX;

	while (capacity > 1 && capacity * (sizeof(struct nat_record) + 2 * sizeof(uint64_t)) > size)
		capacity /= 2;
	table->mask = capacity - 1;
	table->lifetime_ns = lifetime_ns;
	table->records = calloc(capacity, sizeof(*table->records));
	table->buckets = calloc(2 * capacity, sizeof(*table->buckets));
	if (!table->records || !table->buckets)
		return -ENOMEM;
	return getrandom(table->seeds, sizeof(table->seeds), 0) < 0 ? -errno : 0;
}

void nat_table_free(struct nat_table *table)
{
	free(table->records);
	free(table->buckets);
}

/* A tuple shares its pair of buckets, for BEFORE and AFTER, with its mirror. */
static uint64_t *buckets_of(const struct nat_table *table, const struct tuple *tuple)
{
	const uint64_t *seeds = table->seeds;
	uint64_t hash =
		folded_product(tuple->src[0] ^ seeds[0], tuple->src[1] ^ tuple->sport ^ seeds[1]) +
		folded_product(tuple->dst[0] ^ seeds[0], tuple->dst[1] ^ tuple->dport ^ seeds[1]);

	return &table->buckets[2 * (hash * (seeds[0] | 1) >> 40 & table->mask)];
}

void nat_table_add(struct nat_table *table, const struct translation *translation)
{
	struct nat_record *record = &table->records[++table->count & table->mask];

	record->translation = *translation;
	for (int side = BEFORE; side <= AFTER; side++) {
		uint64_t *bucket = buckets_of(table, &translation->tuples[side]) + side;

		record->older[side] = *bucket;
		*bucket = table->count;
	}
	table->last_ns = MAX(table->last_ns, translation->boot_ns + table->lifetime_ns);
}

static bool is_either_way(const struct tuple *one, const struct tuple *other)
{
	const struct tuple mirror = mirror_of(other);

	return tuples_equal(one, other) || tuples_equal(one, &mirror);
}

/* The translation that had this tuple on this side of NAT at the key's time, or NULL. */
static const struct translation *find(const struct nat_table *table, const struct tuple *tuple,
				      int side, const struct lookup_key *key)
{
	const struct translation *current = NULL, *next = NULL;
	uint64_t number = buckets_of(table, tuple)[side];

	for (int steps = 0; !current && number && table->count - number <= table->mask; steps++) {
		const struct nat_record *record = &table->records[number & table->mask];
		const struct translation *seen = &record->translation;

		if (steps == STEPS_MAX)
			return NULL;
		if (seen->boot_ns + table->lifetime_ns <= key->boot_ns)
			break;
		number = record->older[side];
		if (!is_either_way(&seen->tuples[side], tuple))
			continue;
		if (seen->boot_ns < key->boot_ns)
			current = seen;
		else if (seen->boot_ns < key->boot_ns + TRANSLATING_NS)
			next = seen;
	}
	return current ?: next;
}

unsigned int nat_forms(const struct nat_table *table, const struct lookup_key *key,
		       struct nat_form forms[NAT_FORMS_MAX])
{
	unsigned int count = 0;

	if (!nat_is_active(table, key->boot_ns))
		return 0;
	for (int side = BEFORE; side <= AFTER; side++) {
		const struct translation *found = find(table, &key->tuple, side, key);

		if (!found)
			continue;
		forms[count].tuple = tuples_equal(&found->tuples[side], &key->tuple) ?
					     found->tuples[!side] :
					     mirror_of(&found->tuples[!side]);
		forms[count++].since_ns = found->boot_ns;
	}
	return count;
}
