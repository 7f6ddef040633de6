// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "name_table.h"

#include <netinet/in.h>
#include <stdlib.h>

#include "flow_table.h"
#include "memory_bound.h"

#define SETS_MAX	8192
#define ENTRIES_PER_SET 8

struct name_entry {
	struct key ends;
	uint64_t used; /* by the table's clock; 0 in a free entry */
	char *name;    /* NULL if the connection has none yet */
	uint16_t interface;
};

struct name_table {
	uint64_t clock;
	size_t set_count;
	struct name_entry sets[SETS_MAX][ENTRIES_PER_SET];
};

struct name_table *name_table_new(size_t memory)
{
	size_t set_size = ENTRIES_PER_SET * (sizeof(struct name_entry) + IPRING_SERVER_NAME_SIZE +
					     sizeof(max_align_t));
	struct name_table *names = calloc(1, sizeof(*names));

	if (names)
		names->set_count = memory_fit(memory, set_size, SETS_MAX);
	return names;
}

void name_table_free(struct name_table *names)
{
	for (size_t set = 0; names && set < names->set_count; set++)
		for (size_t i = 0; i < ENTRIES_PER_SET; i++)
			free(names->sets[set][i].name);
	free(names);
}

/* The same whichever end is the local one. The same addresses in another tunnel are other hosts. */
static struct key ends_of(const struct key *key)
{
	int order = key->local_port - key->remote_port;
	bool turn = (order ?: memcmp(&key->local, &key->remote, sizeof(key->local))) > 0;
	struct key ends = *key;

	key_drop_owner(&ends);
	ends.interface = 0;
	return turn ? with_ends_swapped(ends) : ends;
}

/*
 * The entry that has these ends on this interface, or else the one that they would take. Sets
 * *elsewhere to the one that was last used with them on another interface, or to NULL.
 */
static struct name_entry *entry_for(struct name_table *names, const struct key *ends,
				    uint16_t interface, struct name_entry **elsewhere)
{
	const uint64_t words[] = { ends->local.words[0],  ends->local.words[1],
				   ends->remote.words[0], ends->remote.words[1],
				   key_ports_word(ends),  ends->ownership };
	struct name_entry *set, *oldest;

	oldest = set =
		names->sets[hash_below(hash_words(words, ARRAY_SIZE(words)), names->set_count)];
	*elsewhere = NULL;
	for (struct name_entry *entry = set; entry < set + ENTRIES_PER_SET; entry++) {
		if (keys_equal(&entry->ends, ends)) {
			if (entry->interface == interface)
				return entry;
			if (!*elsewhere || entry->used > (*elsewhere)->used)
				*elsewhere = entry;
		}
		if (entry->used < oldest->used)
			oldest = entry;
	}
	return oldest;
}

void name_table_take(struct name_table *names, struct flow_table *table,
		     const struct ipring_packet *packet, const char *name)
{

	struct name_entry *entry, *elsewhere;

	uint16_t interface;
	struct key ends;

	/* A new connection between the same ends does not inherit the name. */
	if (!name && (!(packet->has & IPRING_HAS_TCP) ||
		      (packet->tcp.flags & (IPRING_TCP_SYN | IPRING_TCP_ACK)) != IPRING_TCP_SYN))
		return;
	interface = flow_table_interface(table, packet->iface) - table->interfaces;
	ends = key_of_ip(packet, 0);
	if (packet->tunnel.type)
		key_set_tunnel(&ends, packet);
	ends = ends_of(&ends);
	entry = entry_for(names, &ends, interface, &elsewhere);
	if (!name && !elsewhere && !keys_equal(&entry->ends, &ends))
		return;
	free(entry->name);
	*entry = (struct name_entry){ ends, ++names->clock, name ? strdup(name) : NULL, interface };
}

const char *name_table_find(struct name_table *names, const struct key *key)
{
	struct name_entry *entry, *elsewhere;
	struct key ends;

	if (key->proto != IPPROTO_TCP && key->proto != IPPROTO_UDP)
		return NULL;
	ends = ends_of(key);
	entry = entry_for(names, &ends, key->interface, &elsewhere);
	/* The answers may come in on another interface than the hello left by. */
	if (!keys_equal(&entry->ends, &ends) || entry->interface != key->interface)
		entry = elsewhere;
	if (!entry)
		return NULL;
	entry->used = ++names->clock;
	return entry->name;
}
