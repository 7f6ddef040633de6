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

/* Records are numbered from 1. Each is in two chains, newest first: one for each of its tuples. */
struct nat_record {
	struct translation translation;
	uint64_t older[NAT_SIDES];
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

/* A tuple shares its pair of buckets, one for each side of NAT, with its mirror. */
static uint64_t *buckets_of(const struct nat_table *table, const struct tuple *tuple)
{
	return &table->buckets[2 * (hash_of_ends(table->seeds, tuple) >> 40 & table->mask)];
}

void nat_table_add(struct nat_table *table, const struct translation *translation)
{
	struct nat_record *record = &table->records[++table->count & table->mask];

	record->translation = *translation;
	for (int side = BEFORE_NAT; side <= AFTER_NAT; side++) {
		uint64_t *bucket = buckets_of(table, &translation->tuples[side]) + side;

		record->older[side] = *bucket;
		*bucket = table->count;
	}
	table->last_ns = MAX(table->last_ns, translation->boot_ns + table->lifetime_ns);
}

void nat_table_note_loss(struct nat_table *table, uint64_t from_ns, uint64_t until_ns,
			 uint64_t forget_ns)
{
	if (!table->lost_until_ns || table->lost_until_ns + table->lifetime_ns < forget_ns)
		table->lost_from_ns = from_ns;
	table->lost_until_ns = until_ns;
}

static bool is_either_way(const struct tuple *one, const struct tuple *other)
{
	const struct tuple mirror = mirror_of(other);

	return tuples_equal(one, other) || tuples_equal(one, &mirror);
}

static bool are_same(const struct translation *one, const struct translation *other)
{
	return tuples_equal(&one->tuples[BEFORE_NAT], &other->tuples[BEFORE_NAT]) &&
	       tuples_equal(&one->tuples[AFTER_NAT], &other->tuples[AFTER_NAT]);
}

/* Of a tuple's last translation before a packet and its first after, the one that is certain. */
static const struct translation *
choose(const struct translation *last, const struct translation *next, const struct lookup_key *key)
{
	if (!last || !next || are_same(last, next))
		return last ?: next;
	/* Any datagram may begin a connection, but of TCP's packets only a SYN does. */
	if (key->tuple.proto != IPPROTO_TCP)
		return NULL;
	if (!key->syn || key->quoted)
		return last;
	/* An incoming SYN may have been reported already, by the other end of a veth. */
	if (key->direction == IPRING_OUT || last->boot_ns + TRANSLATING_NS < key->boot_ns)
		return next;
	return NULL;
}

/* The translation that had this tuple on this side of NAT at the key's time, or NULL. */
static const struct translation *find(const struct nat_table *table, const struct tuple *tuple,
				      enum nat_side side, const struct lookup_key *key)
{
	const struct translation *last = NULL, *next = NULL;
	uint64_t number = buckets_of(table, tuple)[side];
	uint64_t oldest_ns = key->boot_ns - MIN(key->boot_ns, table->lifetime_ns);

	/* A lost translation may have replaced any before it. */
	if (key->boot_ns + TRANSLATING_NS >= table->lost_from_ns)
		oldest_ns = MAX(oldest_ns, table->lost_until_ns);
	if (key->boot_ns < oldest_ns)
		return NULL;
	for (int steps = 0; number && !last; steps++) {
		const struct nat_record *record = &table->records[number & table->mask];
		const struct translation *seen = &record->translation;

		if (table->count - number > table->mask) {
			/* Overwritten, but harmless if even a newer one is too old to count. */
			seen = &table->records[(table->count + 1) & table->mask].translation;
			return seen->boot_ns > oldest_ns ? NULL : next;
		}
		if (steps == STEPS_MAX)
			return NULL;
		if (seen->boot_ns < oldest_ns)
			break;
		number = record->older[side];
		if (!is_either_way(&seen->tuples[side], tuple))
			continue;
		if (seen->boot_ns < key->boot_ns)
			last = seen;
		else if (seen->boot_ns < key->boot_ns + TRANSLATING_NS)
			next = seen;
	}
	return choose(last, next, key);
}

/* Takes a tuple from this side of NAT to the other. NULL if it is not translated. */
static const struct translation *cross(const struct nat_table *table, const struct tuple *tuple,
				       enum nat_side side, const struct lookup_key *key,
				       struct nat_form *form)
{
	const struct translation *found = find(table, tuple, side, key), *back;

	/* On an interface, that tuple is another connection's: the one that forced a new port. */
	if (!found || (side == BEFORE_NAT && found->from_host))
		return NULL;
	/* The other tuple may be a newer connection's by now. */
	back = find(table, &found->tuples[!side], !side, key);
	if (!back || !are_same(found, back))
		return NULL;
	form->is_before_nat = side == AFTER_NAT;
	form->is_reply = !tuples_equal(&found->tuples[side], tuple);
	form->tuple = form->is_reply ? mirror_of(&found->tuples[!side]) : found->tuples[!side];
	form->since_ns = found->boot_ns;
	return found;
}

unsigned int nat_forms(const struct nat_table *table, const struct lookup_key *key,
		       struct nat_form forms[NAT_FORMS_MAX])
{
	unsigned int count = 0;

	if (!nat_is_active(table, key->boot_ns))
		return 0;
	for (int side = BEFORE_NAT; side <= AFTER_NAT; side++) {
		const struct tuple *tuple = &key->tuple;

		/* With conntrack zones, a packet may be translated twice. */
		for (int hops = 0; hops < NAT_FORMS_MAX / NAT_SIDES; hops++) {
			const struct translation *crossed =
				cross(table, tuple, side, key, &forms[count]);

			if (!crossed)
				break;
			tuple = &forms[count++].tuple;
			if (crossed->from_host)
				break;
		}
	}
	return count;
}

bool nat_has_made(const struct nat_table *table, const struct lookup_key *key)
{
	return nat_is_active(table, key->boot_ns) && find(table, &key->tuple, AFTER_NAT, key);
}

bool nat_hides(const struct nat_table *table, const struct tuple *tuple, uint64_t boot_ns)
{
	const struct lookup_key key = { .tuple = *tuple, .boot_ns = boot_ns };
	const struct translation *found =
		nat_is_active(table, boot_ns) ? find(table, tuple, BEFORE_NAT, &key) : NULL;

	return found && found->from_host;
}
