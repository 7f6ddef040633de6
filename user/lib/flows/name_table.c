// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "name_table.h"

#include <arpa/nameser.h>
#include <stdlib.h>

#include "flow_table.h"
#include "memory_bound.h"

#define SETS_MAX	8192
#define ENTRIES_PER_SET 8

struct name_entry {
	struct key ends;
	uint64_t used; /* by the table's clock; 0 in a free entry */
	char *name;    /* NULL if the connection has none yet */
	char *dns_name;
	uint16_t interface;
};

struct name_table {
	struct dns_table *dns;
	uint64_t clock;
	size_t set_count;
	struct name_entry sets[SETS_MAX][ENTRIES_PER_SET];
};

struct name_table *name_table_new(size_t memory, bool sees_queries)
{
	/* A group may have a copy of the server name. */
	size_t set_size = ENTRIES_PER_SET * (sizeof(struct name_entry) +
					     2 * (IPRING_SERVER_NAME_SIZE + sizeof(max_align_t)) +
					     NS_MAXCDNAME + sizeof(max_align_t));
	struct name_table *names = calloc(1, sizeof(*names));

	if (!names)
		return NULL;
	names->set_count = memory_fit(memory - memory / 5, set_size, SETS_MAX);
	names->dns = dns_table_new(memory / 5, sees_queries);
	if (names->dns)
		return names;
	free(names);
	return NULL;
}

void name_table_free(struct name_table *names)
{
	if (!names)
		return;
	for (size_t set = 0; set < names->set_count; set++)
		for (size_t i = 0; i < ENTRIES_PER_SET; i++) {
			free(names->sets[set][i].name);
			free(names->sets[set][i].dns_name);
		}
	dns_table_free(names->dns);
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

static bool is_entry_of(const struct name_entry *entry, const struct key *ends, uint16_t interface)
{
	return keys_equal(&entry->ends, ends) && entry->interface == interface;
}

static void renew(struct name_table *names, struct name_entry *entry, struct key ends,
		  uint16_t interface)
{
	free(entry->name);
	free(entry->dns_name);
	*entry =
		(struct name_entry){ .ends = ends, .used = ++names->clock, .interface = interface };
}

static char *copy_of(const char *name)
{
	return name ? strdup(name) : NULL;
}

/* With the sender as the local end. */
static struct key key_from_sender(const struct ipring_packet *packet)
{
	struct key key = key_of_ip(packet, 0);

	if (packet->tunnel.type)
		key_set_tunnel(&key, packet);
	return packet->direction == IPRING_OUT ? key : with_ends_swapped(key);
}

void name_table_take_lookup(struct name_table *names, const struct ipring_packet *packet)
{
	dns_table_take(names->dns, packet, key_from_sender(packet));
}

void name_table_take(struct name_table *names, struct flow_table *table,
		     const struct ipring_packet *packet, const char *name)
{
	const bool opens =
		packet->has & IPRING_HAS_TCP &&
		(packet->tcp.flags & (IPRING_TCP_SYN | IPRING_TCP_ACK)) == IPRING_TCP_SYN;
	struct name_entry *entry, *elsewhere;
	struct key from_sender, ends;
	const char *dns_name = NULL;
	uint16_t interface;

	if (is_lookup(packet))
		name_table_take_lookup(names, packet);
	if (!name && !opens)
		return;
	from_sender = key_from_sender(packet);
	/* A later lookup cannot then be taken for the one that led to this connection. */
	if (opens && (packet->direction == IPRING_OUT || (packet->owner && packet->from_owner)))
		dns_name = dns_table_find(names->dns, &from_sender,
					  packet->owner ? packet->owner->pid : 0,
					  (int64_t)packet->time_ns);
	interface = flow_table_interface(table, packet->iface) - table->interfaces;
	ends = ends_of(&from_sender);
	entry = entry_for(names, &ends, interface, &elsewhere);
	if (!name && !dns_name && !elsewhere && !keys_equal(&entry->ends, &ends))
		return;
	/* A new connection between the same ends does not inherit the names. */
	if (opens || !is_entry_of(entry, &ends, interface)) {
		renew(names, entry, ends, interface);
		entry->dns_name = copy_of(dns_name);
	} else {
		free(entry->name);
	}
	entry->name = copy_of(name);
	entry->used = ++names->clock;
}

struct row_names name_table_find(struct name_table *names, const struct flow_table *table,
				 const struct key *key, int64_t began_ns)
{
	struct name_entry *place, *entry, *elsewhere;
	struct key ends, ownerless = *key;
	const char *dns_name = NULL;

	if (!key->proto || !(key->parts & IPRING_KEY_REMOTE))
		return (struct row_names){ 0 };
	ends = ends_of(key);
	place = entry_for(names, &ends, key->interface, &elsewhere);
	/* The answers may come in on another interface than the hello left by. */
	entry = is_entry_of(place, &ends, key->interface) ? place : elsewhere;
	key_drop_owner(&ownerless);
	if (!entry || !entry->dns_name)
		dns_name = dns_table_find(
			names->dns, &ownerless,
			key->owner ? owner_entry_of(&table->owners, key)->owner.pid : 0, began_ns);
	if (!entry && !dns_name)
		return (struct row_names){ 0 };
	if (!entry) {
		entry = place;
		renew(names, entry, ends, key->interface);
	}
	entry->dns_name = entry->dns_name ?: copy_of(dns_name);
	entry->used = ++names->clock;
	return (struct row_names){ entry->name, entry->dns_name };
}

struct dns_losses name_table_dns_losses(const struct name_table *names)
{
	return dns_table_losses(names->dns);
}
