// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "copies.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define LOOPBACK_INDEX 1
#define NO_UPLINK      UINT32_MAX

/* A record's number is twice its row's position among the active ones, plus its direction. */
struct search {
	const struct flow_table *table;
	uint32_t uplink; /* among the flow table's interfaces */
	uint32_t *index; /* by hash, as large as the table's: 1 + a record's number, or 0 */
	bool *copies;
	bool *forwarded; /* it came in and went out with the same addresses and ports */
};

typedef struct key (*key_maker)(const struct search *search, uint32_t record);

void copy_finder_open(struct copy_finder *copy_finder)
{
	copy_finder->routes = open("/proc/thread-self/net/route", O_RDONLY | O_CLOEXEC);
}

void copy_finder_close(struct copy_finder *copy_finder)
{
	if (copy_finder->routes >= 0)
		close(copy_finder->routes);
	free(copy_finder->copies);
}

/* The routes to 0.0.0.0 come first. Unlike netlink, the file never waits for the network lock. */
static uint32_t find_uplink(const struct copy_finder *copy_finder, const struct flow_table *table)
{
	char text[1024], name[IF_NAMESIZE], mask[9];
	ssize_t len = pread(copy_finder->routes, text, sizeof(text) - 1, 0);

	text[MAX(len, 0)] = '\0';
	for (const char *line = text; (line = strchr(line, '\n')); line++) {
		if (sscanf(line, "%15s %*s %*s %*s %*s %*s %*s %8s", name, mask) != 2 ||
		    strcmp(mask, "00000000") != 0)
			continue;
		for (uint32_t i = 0; i < table->interface_count; i++)
			if (table->interfaces[i].info.in_use && !table->interfaces[i].gone &&
			    !strcmp(table->interfaces[i].info.name, name))
				return i;
	}
	return NO_UPLINK;
}

static const struct conversation *row_of(const struct search *search, uint32_t record)
{
	return search->table->active[record / 2];
}

static uint16_t interface_of(const struct search *search, uint32_t record)
{
	return row_of(search, record)->key.interface;
}

/* What is on loopback crosses nothing else. */
static bool may_cross(const struct flow_table *table, const struct conversation *row)
{
	return !(row->key.parts & IPRING_KEY_OTHER) &&
	       table->interfaces[row->key.interface].info.index != LOOPBACK_INDEX;
}

static bool is_candidate(const struct search *search, uint32_t record)
{
	const struct conversation *row = row_of(search, record);

	return row->recent[record % 2].packets && may_cross(search->table, row);
}

/* The source is its local end, and the destination its remote one, wherever it was seen. */
static struct key source_and_destination(const struct search *search, uint32_t record)
{
	struct key key = row_of(search, record)->key;

	key.interface = key.ownership = 0;
	return record % 2 == OUT ? key : with_ends_swapped(key);
}

/* Of those two, only the source or only the destination. */
static struct key one_end(const struct search *search, uint32_t record, bool source)
{
	struct key key = source_and_destination(search, record);

	if (source) {
		key.remote = (union key_address){ 0 };
		key.remote_port = 0;
	} else {
		key.local = (union key_address){ 0 };
		key.local_port = 0;
	}
	return key;
}

static struct key remote_end(const struct search *search, uint32_t record)
{
	return one_end(search, record, record % 2 == IN);
}

/* The position in the index that has a record with this key, or else the free one that it would
 * take.
 */
static always_inline uint32_t *position_of(const struct search *search, struct key key,
					   key_maker key_of)
{
	const struct flow_hash *hash = &search->table->hash;
	uint32_t at = flow_hash_home(hash, &key);

	for (; search->index[at]; at = (at + 1) & ((1U << hash->index_bits) - 1)) {
		struct key found = key_of(search, search->index[at] - 1);

		if (keys_equal(&found, &key))
			break;
	}
	return &search->index[at];
}

/*
 * An interface that saw only a part, as one member of a bond may, cannot stand for the others.
 * Otherwise the uplink goes first, and then the oldest: a veth is made after its bridge.
 */
static bool is_better(const struct search *search, uint32_t a, uint32_t b)
{
	uint64_t packets_a = row_of(search, a)->recent[a % 2].packets;
	uint64_t packets_b = row_of(search, b)->recent[b % 2].packets;
	uint16_t on_a = interface_of(search, a), on_b = interface_of(search, b);

	if (4 * MIN(packets_a, packets_b) < 3 * MAX(packets_a, packets_b))
		return packets_a > packets_b;
	if (on_a == search->uplink || on_b == search->uplink)
		return on_b != search->uplink;
	return search->table->interfaces[on_a].info.index <
	       search->table->interfaces[on_b].info.index;
}

static always_inline void index_best(const struct search *search, uint32_t record, key_maker key_of)
{
	uint32_t *position = position_of(search, key_of(search, record), key_of);

	if (!*position || is_better(search, record, *position - 1))
		*position = record + 1;
}

/* Rows of one interface that differ only in their owner or tunnel are no copies of each other. */
static void find_same_ends(const struct search *search, uint32_t count)
{
	for (uint32_t record = 0; record < count; record++)
		if (is_candidate(search, record))
			index_best(search, record, source_and_destination);
	for (uint32_t record = 0; record < count; record++) {
		uint32_t best;

		if (!is_candidate(search, record))
			continue;
		best = *position_of(search, source_and_destination(search, record),
				    source_and_destination) -
		       1;
		search->forwarded[best] |= best % 2 != record % 2;
		search->copies[record] = best % 2 != record % 2 ||
					 interface_of(search, best) != interface_of(search, record);
	}
}

/* Many hosts send to a group, so it is no sign of one conversation. */
static bool is_to_group(const struct key *key)
{
	uint8_t first = key->remote.bytes[0];

	return key->parts & IPRING_KEY_IPV6 ? first == 0xff : first >= 224;
}

static bool may_be_translated(const struct search *search, uint32_t record)
{
	struct key key;

	if (!is_candidate(search, record) || search->copies[record] || search->forwarded[record])
		return false;
	key = source_and_destination(search, record);
	return !(key.parts & IPRING_KEY_ETHERTYPE) && !is_to_group(&key);
}

/*
 * NAT changes one end and leaves the other. Behind it, that other end passes for a local one,
 * while the interface that leads there has it as the remote one.
 */
static void find_behind_nat(const struct search *search, uint32_t count)
{
	memset(search->index, 0, sizeof(*search->index) << search->table->hash.index_bits);
	for (uint32_t record = 0; record < count; record++)
		if (may_be_translated(search, record))
			index_best(search, record, remote_end);
	for (uint32_t record = 0; record < count; record++) {
		uint32_t outer;

		if (interface_of(search, record) == search->uplink ||
		    !may_be_translated(search, record))
			continue;
		outer = *position_of(search, one_end(search, record, record % 2 == OUT),
				     remote_end);
		search->copies[record] =
			outer && !search->copies[outer - 1] &&
			interface_of(search, outer - 1) != interface_of(search, record);
	}
}

static bool several_interfaces_are_active(const struct flow_table *table)
{
	const struct conversation *first = NULL;

	for_each_active (row, table) {
		if (!may_cross(table, row))
			continue;
		first = first ?: row;
		if (row->key.interface != first->key.interface)
			return true;
	}
	return false;
}

int copy_finder_take(struct copy_finder *copy_finder, const struct flow_table *table)
{
	uint32_t count = 2 * table->active_count;
	struct search search = { .table = table };
	bool has_memory;

	free(copy_finder->copies);
	copy_finder->copies = NULL;
	if (!count || !several_interfaces_are_active(table))
		return 0;
	search.uplink = find_uplink(copy_finder, table);
	search.copies = copy_finder->copies = calloc(count, sizeof(*search.copies));
	search.forwarded = calloc(count, sizeof(*search.forwarded));
	search.index = calloc(1UL << table->hash.index_bits, sizeof(*search.index));
	has_memory = search.copies && search.forwarded && search.index;
	if (has_memory) {
		find_same_ends(&search, count);
		find_behind_nat(&search, count);
	}
	free(search.forwarded);
	free(search.index);
	return has_memory ? 0 : -ENOMEM;
}
