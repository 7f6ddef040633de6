// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "dedup_table.h"

#include <stdlib.h>

#define FORGET_ENTRIES_MIN 1024
/* No packet takes this long from one interface of a host to the next. */
#define CROSSING_MAX_NS ((int64_t)NS_PER_SEC / 2)

int dedup_init(struct dedup_table *dedup, struct flow_table *table)
{
	/* Half is kept free for the next interval, whose rows may all be new connections. */
	uint32_t capacity = 2 * table->hash.capacity;

	dedup->entries = calloc(capacity, sizeof(*dedup->entries));
	dedup->active = calloc(capacity, sizeof(*dedup->active));
	table->high_waters = calloc(table->hash.capacity, sizeof(*table->high_waters));
	table->connections = calloc(table->hash.capacity, sizeof(*table->connections));
	if (!dedup->entries || !dedup->active || !table->high_waters || !table->connections)
		return -ENOMEM;
	if (dedup->keeps_idle && ended_totals_init(&dedup->ended))
		return -ENOMEM;
	return flow_hash_init(&table->peers, table->hash.capacity) ?:
		       flow_hash_init(&dedup->hash, capacity);
}

void dedup_free(struct dedup_table *dedup)
{
	flow_hash_free(&dedup->hash);
	ended_totals_free(&dedup->ended);
	free(dedup->entries);
	free(dedup->active);
}

/* A connection's later fragments and ICMP errors have their own rows at each observation point. */
static struct key connection_of(const struct flow_table *table, const struct conversation *row)
{
	const struct key *observed = &row->key;
	uint64_t connection = observed->connection;

	if (observed->in_tunnel)
		connection = table->connections[row - table->hash.rows];
	return (struct key){ .owner = observed->owner,
			     .connection = connection,
			     .proto = observed->proto,
			     .parts = observed->parts & (IPRING_KEY_IPV6 | IPRING_KEY_LOCAL_PORT) };
}

bool dedup_key_of(const struct dedup_table *dedup, const struct flow_table *table,
		  const struct key *observed, struct key *key)
{
	uint32_t found = *flow_hash_bucket(&table->hash, observed);

	if (!found)
		return false;
	*key = connection_of(table, &table->hash.rows[found - 1]);
	found = *flow_hash_bucket(&dedup->hash, key);
	if (found)
		*key = dedup_row(dedup, found - 1).key;
	return found;
}

/*
 * A container has its own address where it is the remote end, before any NAT. Otherwise the younger
 * interface is the nearer: a veth is made after its bridge, and a VLAN after its link.
 */
static bool is_nearer(const struct flow_table *table, const struct key *a, const struct key *b)
{
	if (a->owner_is_remote != b->owner_is_remote)
		return a->owner_is_remote;
	return table->interfaces[a->interface].info.index >
	       table->interfaces[b->interface].info.index;
}

static void activate(struct dedup_table *dedup, uint32_t position,
		     const struct conversation *observed)
{
	struct conversation *sum = &dedup->hash.rows[position];
	struct dedup_entry *entry = &dedup->entries[position];

	if (!sum->begun)
		*entry = (struct dedup_entry){ .observed = observed->key };
	if (entry->interval + 1 != dedup->interval &&
	    observed->first_ns - sum->last_ns > CROSSING_MAX_NS)
		memcpy(entry->checkpoint, entry->counted, sizeof(entry->counted));
	if (observed->first_ns - entry->checkpoint_ns > CROSSING_MAX_NS) {
		memcpy(entry->arrived, entry->checkpoint, sizeof(entry->checkpoint));
		memcpy(entry->checkpoint, entry->counted, sizeof(entry->counted));
		entry->checkpoint_ns = observed->first_ns;
	}
	entry->interval = dedup->interval;
	dedup->active[dedup->active_count++] = position;
	sum->active = dedup->active_count;
	sum->begun = true;
	sum->began_ns = observed->began_ns;
	sum->first_ns = observed->first_ns;
	sum->last_ns = observed->last_ns;
}

/*
 * An observation point lags only by packets that were on their way when the last interval ended.
 * One that is further behind has missed some, as when a route changes, and must not make up for
 * them.
 */
static struct ipring_amount starting_high_water(const struct dedup_entry *entry, int dir,
						struct ipring_amount high_water)
{
	if (high_water.bytes < entry->arrived[dir].bytes)
		return entry->arrived[dir];
	return high_water.bytes > entry->counted[dir].bytes ? entry->counted[dir] : high_water;
}

static void raise_high_water(struct conversation *sum, const struct dedup_entry *entry, int dir,
			     struct ipring_amount *high_water, struct ipring_amount recent)
{
	const struct ipring_amount *counted = &entry->counted[dir];

	*high_water = starting_high_water(entry, dir, *high_water);
	high_water->packets += recent.packets;
	high_water->bytes += recent.bytes;
	if (high_water->bytes <= counted->bytes + sum->recent[dir].bytes)
		return;
	sum->recent[dir].bytes = high_water->bytes - counted->bytes;
	sum->recent[dir].packets = high_water->packets - MIN(high_water->packets, counted->packets);
}

static void take_observed(struct dedup_table *dedup, struct flow_table *table,
			  const struct conversation *observed)
{
	struct conversation *sum = flow_hash_row(&dedup->hash, connection_of(table, observed));
	uint32_t position = sum - dedup->hash.rows;
	struct dedup_entry *entry = &dedup->entries[position];
	struct ipring_amount *high_waters = table->high_waters[observed - table->hash.rows];
	bool is_new = observed->began_ns == observed->first_ns;
	bool joins_late =
		is_new && sum->begun && observed->began_ns > sum->began_ns + CROSSING_MAX_NS;
	int64_t began_ns = sum->begun ? MIN(sum->began_ns, observed->began_ns) : observed->began_ns;

	if (!sum->active)
		activate(dedup, position, observed);
	if (is_nearer(table, &observed->key, &entry->observed))
		entry->observed = observed->key;
	sum->began_ns = began_ns;
	sum->first_ns = MIN(sum->first_ns, observed->first_ns);
	sum->last_ns = MAX(sum->last_ns, observed->last_ns);
	for (int dir = IN; dir <= OUT; dir++) {
		int seen = dir ^ observed->key.owner_is_remote;

		if (is_new)
			high_waters[dir] =
				joins_late ? entry->counted[dir] : (struct ipring_amount){ 0 };
		raise_high_water(sum, entry, dir, &high_waters[dir], observed->recent[seen]);
		sum->tcp_flags[dir] |= observed->tcp_flags[seen];
	}
}

/* Loopback is a connection's only observation point, so this needs no high-water mark. It must
 * follow take_observed(). */
static void take_peer(struct dedup_table *dedup, const struct flow_table *table,
		      const struct conversation *peer)
{
	struct key key = connection_of(table, peer);
	uint32_t known = *flow_hash_bucket(&dedup->hash, &key), position;
	struct conversation *sum, part = *peer;

	/* Half of the table must stay free for the next interval. */
	if (dedup->active_count >= table->hash.capacity &&
	    !(known && dedup->hash.rows[known - 1].active))
		return;
	sum = flow_hash_row(&dedup->hash, key);
	position = sum - dedup->hash.rows;
	if (sum->begun)
		part.began_ns = MIN(part.began_ns, sum->began_ns);
	if (!sum->active)
		activate(dedup, position, &part);
	part.active = sum->active;
	conversation_add(sum, &part);
	/* dedup_advance() adds these to counted, which must hold only what the points' rows saw. */
	for (int dir = IN; dir <= OUT; dir++) {
		dedup->entries[position].counted[dir].packets -= peer->recent[dir].packets;
		dedup->entries[position].counted[dir].bytes -= peer->recent[dir].bytes;
	}
}

void dedup_take(struct dedup_table *dedup, struct flow_table *table)
{
	dedup->interval++;
	for_each_active (row, table)
		if (row->key.owner)
			take_observed(dedup, table, row);
	for (uint32_t i = 0; i < table->peers.count; i++)
		take_peer(dedup, table, &table->peers.rows[i]);
}

static void keep_total(struct dedup_table *dedup, const struct flow_table *table, uint32_t position)
{
	const struct ipring_tcp_counts tcp = dedup_tcp(dedup, table, position);

	ended_totals_add(&dedup->ended, &table->owners, &dedup->hash.rows[position], &tcp);
}

void dedup_forget(struct dedup_table *dedup, const struct flow_table *table, int64_t before_ns)
{
	struct flow_hash *hash = &dedup->hash;
	uint32_t kept = 0;

	for (uint32_t position = 0; position < hash->count; position++) {
		const struct dedup_entry *entry = &dedup->entries[position];

		if (table->interfaces[entry->observed.interface].gone ||
		    (entry->interval != dedup->interval &&
		     hash->rows[position].last_ns < before_ns)) {
			if (dedup->keeps_idle)
				keep_total(dedup, table, position);
			continue;
		}
		if (kept < position) {
			dedup->entries[kept] = *entry;
			hash->rows[kept] = hash->rows[position];
		}
		kept++;
	}
	if (kept < hash->count)
		flow_hash_keep(hash, kept);
	dedup->forget_at = 2 * kept + FORGET_ENTRIES_MIN;
}

void dedup_advance(struct dedup_table *dedup, const struct flow_table *table, int64_t now_ns)
{
	const struct flow_hash *hash = &dedup->hash;

	for (uint32_t i = 0; i < dedup->active_count; i++) {
		struct conversation *sum = &hash->rows[dedup->active[i]];
		struct dedup_entry *entry = &dedup->entries[dedup->active[i]];

		for (int dir = IN; dir <= OUT; dir++) {
			entry->counted[dir].packets += sum->recent[dir].packets;
			entry->counted[dir].bytes += sum->recent[dir].bytes;
		}
		conversation_advance(sum);
	}
	dedup->active_count = 0;
	if (dedup->keeps_idle || hash->count >= dedup->forget_at || table->any_gone)
		dedup_forget(dedup, table,
			     now_ns - (dedup->keeps_idle ? IDLE_MAX_NS : CROSSING_MAX_NS));
	if (hash->count > hash->capacity / 2)
		dedup_forget(dedup, table, INT64_MAX);
}
