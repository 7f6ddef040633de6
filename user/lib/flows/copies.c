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
	bool *forwarded;     /* it has been found to come in and go out */
	uint64_t *unmatched; /* the packets on the outer side of a NAT that have no copy yet */
	bool port_is_kept;   /* by the NAT that is being looked for */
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
	return table->interfaces[row->key.interface].info.index != LOOPBACK_INDEX;
}

static bool is_candidate(const struct search *search, uint32_t record)
{
	const struct conversation *row = row_of(search, record);

	return row->recent[record % 2].packets && !(row->key.parts & IPRING_KEY_OTHER) &&
	       may_cross(search->table, row);
}

/* The source is its local end, and the destination its remote one, wherever it was seen. */
static struct key source_and_destination(const struct search *search, uint32_t record)
{
	struct key key = row_of(search, record)->key;

	key.interface = key.ownership = 0;
	return record % 2 == OUT ? key : with_ends_swapped(key);
}

/*
 * What NAT leaves of a record: one of those two ends, and mostly the other's port. Without the
 * port, all clients of a server look alike, except that one whom a firewall stops gets no answer.
 */
static struct key untranslated(const struct search *search, uint32_t record, bool source)
{
	struct key key = source_and_destination(search, record);

	*(source ? &key.remote : &key.local) = (union key_address){ 0 };
	key.ownership = source;
	if (!search->port_is_kept) {
		*(source ? &key.remote_port : &key.local_port) = 0;
		key.interface = total_bytes(row_of(search, record), !(record % 2)) > 0;
	}
	return key;
}

static struct key remote_end(const struct search *search, uint32_t record)
{
	return untranslated(search, record, record % 2 == IN);
}

/* The position in the index that has a record with this key, or else the free one that it would
 * take.
 */
static always_inline uint32_t *position_of(const struct search *search, struct key key,
					   key_maker key_of)
{
	const struct flow_hash *hash = &search->table->hash;
	uint32_t at = flow_hash_home(hash, flow_hash_of(hash, &key));

	for (; search->index[at]; at = (at + 1) & ((1U << hash->index_bits) - 1)) {
		struct key found = key_of(search, search->index[at] - 1);

		if (keys_equal(&found, &key))
			break;
	}
	return &search->index[at];
}

static uint64_t packets_of(const struct search *search, uint32_t record)
{
	return row_of(search, record)->recent[record % 2].packets;
}

/* The counts of two interfaces may differ by what was between them when an interval ended. */
static bool is_only_part(uint64_t packets, uint64_t whole)
{
	return 4 * packets < 3 * whole;
}

/*
 * An interface that saw only a part, as one member of a bond may, cannot stand for the others.
 * Otherwise the uplink goes first, and then the oldest: a veth is made after its bridge.
 */
static bool goes_first(const struct search *search, uint16_t a, uint64_t packets_a, uint16_t b,
		       uint64_t packets_b)
{
	if (is_only_part(MIN(packets_a, packets_b), MAX(packets_a, packets_b)))
		return packets_a > packets_b;
	if (a == search->uplink || b == search->uplink)
		return b != search->uplink;
	return search->table->interfaces[a].info.index < search->table->interfaces[b].info.index;
}

static bool is_better(const struct search *search, uint32_t a, uint32_t b)
{
	return goes_first(search, interface_of(search, a), packets_of(search, a),
			  interface_of(search, b), packets_of(search, b));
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
	return !(key.parts & IPRING_KEY_ETHERTYPE) && !is_to_group(&key) &&
	       (key.parts & IPRING_KEY_LOCAL_PORT || !search->port_is_kept);
}

/* The first record with a remote end holds the packets of all that have it. */
static void index_outer_sides(const struct search *search, uint32_t count)
{
	memset(search->index, 0, sizeof(*search->index) << search->table->hash.index_bits);
	for (uint32_t record = 0; record < count; record++) {
		uint32_t *position;

		if (!may_be_translated(search, record))
			continue;
		position = position_of(search, remote_end(search, record), remote_end);
		*position = *position ?: record + 1;
		search->unmatched[record] = 0;
		search->unmatched[*position - 1] += packets_of(search, record);
	}
}

/*
 * NAT changes one end and leaves the other. Behind it, that other end passes for a local one,
 * while the interface that leads there has it as the remote one. A packet on the outer side stands
 * for only one on the inner side.
 */
static void find_behind_nat(struct search *search, uint32_t count, bool port_is_kept)
{
	search->port_is_kept = port_is_kept;
	index_outer_sides(search, count);
	for (uint32_t record = 0; record < count; record++) {
		uint64_t packets = packets_of(search, record);
		uint32_t outer;

		if (interface_of(search, record) == search->uplink ||
		    !may_be_translated(search, record))
			continue;
		outer = *position_of(search, untranslated(search, record, record % 2 == OUT),
				     remote_end);
		if (!outer-- || search->copies[outer] ||
		    interface_of(search, outer) == interface_of(search, record))
			continue;
		if (!is_only_part(search->unmatched[outer], packets)) {
			search->unmatched[outer] -= MIN(search->unmatched[outer], packets);
			search->copies[record] = search->forwarded[outer] = true;
		} else if (port_is_kept && !search->forwarded[outer]) {
			search->copies[outer] = search->forwarded[record] = true;
		}
	}
}

static void set_row_is_copy(const struct search *search, const struct conversation *row, bool is)
{
	for (int dir = IN; dir <= OUT; dir++)
		search->copies[2 * (row->active - 1) + dir] = is;
}

/* The "other" rows have no ends to compare, so they count as one conversation. */
static void find_among_others(const struct search *search)
{
	const struct conversation *best = NULL;
	uint64_t best_packets = 0;

	for_each_active (row, search->table) {
		uint64_t packets = row->recent[IN].packets + row->recent[OUT].packets;

		if (!(row->key.parts & IPRING_KEY_OTHER) || !may_cross(search->table, row))
			continue;
		set_row_is_copy(search, row, true);
		if (!best || goes_first(search, row->key.interface, packets, best->key.interface,
					best_packets)) {
			best = row;
			best_packets = packets;
		}
	}
	if (best)
		set_row_is_copy(search, best, false);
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
	search.unmatched = calloc(count, sizeof(*search.unmatched));
	search.index = calloc(1UL << table->hash.index_bits, sizeof(*search.index));
	has_memory = search.copies && search.forwarded && search.unmatched && search.index;
	if (has_memory) {
		find_same_ends(&search, count);
		find_behind_nat(&search, count, true);
		find_behind_nat(&search, count, false);
		find_among_others(&search);
	}
	free(search.forwarded);
	free(search.unmatched);
	free(search.index);
	return has_memory ? 0 : -ENOMEM;
}
