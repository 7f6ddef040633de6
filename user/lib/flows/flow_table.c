// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "flow_table.h"

#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "splits.h"

#define ESP_IN_UDP_PORT 4500
#define CACHED_ROWS_MAX 2048
#define FORGET_ROWS_MIN 1024

int flow_table_init(struct flow_table *table, uint32_t capacity, size_t owner_memory)
{
	int err;

	table->interfaces = calloc(INTERFACES_MAX, sizeof(*table->interfaces));
	table->slots = calloc(INTERFACES_MAX, sizeof(*table->slots));
	table->active = calloc(capacity + INTERFACES_MAX, sizeof(struct conversation *));
	if (!table->interfaces || !table->slots || !table->active)
		return -ENOMEM;
	err = flow_hash_init(&table->hash, capacity);
	return !err && owner_memory ? owner_table_init(&table->owners, owner_memory) : err;
}

void flow_table_free(struct flow_table *table)
{
	flow_hash_free(&table->hash);
	free(table->interfaces);
	free(table->slots);
	free(table->active);
	free(table->high_waters);
	free(table->connections);
	flow_hash_free(&table->peers);
	flow_hash_free(&table->splits);
	owner_table_free(&table->owners);
}

/* Once all are in use, the last one takes the rest. */
static uint16_t add_interface(struct flow_table *table, const struct ipring_interface *iface)
{
	uint16_t number;

	while (table->first_unused < INTERFACES_MAX &&
	       table->interfaces[table->first_unused].info.in_use)
		table->first_unused++;
	if (table->first_unused == INTERFACES_MAX)
		return INTERFACES_MAX - 1;
	number = table->first_unused;
	table->interface_count = MAX(table->interface_count, number + 1U);
	table->interfaces[number] = (struct interface){
		.info = { .index = iface->index, .instance = iface->instance, .in_use = true },
		.other.key = { .interface = number, .parts = IPRING_KEY_OTHER },
	};
	return number;
}

/* The library reuses a slot at once, but the counts of its last interface have yet to be shown. */
struct interface *flow_table_interface(struct flow_table *table,
				       const struct ipring_interface *iface)
{
	struct slot *slot = &table->slots[iface->slot % INTERFACES_MAX];
	struct interface *interface = &table->interfaces[slot->interface];
	char name[sizeof(interface->info.name)];

	if (slot->serial == iface->serial)
		return interface;
	if (!*iface->name && iface->index)
		snprintf(name, sizeof(name), "if%u", iface->index);
	else
		snprintf(name, sizeof(name), "%s", iface->name);
	/* A file does not tell of renaming, so there another name is another interface. */
	if (!slot->serial || interface->info.index != iface->index ||
	    interface->info.instance != iface->instance ||
	    (!iface->instance && strcmp(interface->info.name, name) != 0)) {
		interface->gone |= !!slot->serial;
		table->any_gone |= !!slot->serial;
		slot->interface = add_interface(table, iface);
		interface = &table->interfaces[slot->interface];
	}
	slot->serial = iface->serial;
	memcpy(interface->info.name, name, sizeof(name));
	return interface;
}

struct interface *flow_table_nameless_interface(struct flow_table *table)
{
	static const struct ipring_interface nameless = { .name = "",
							  .serial = UINT64_MAX,
							  .slot = INTERFACES_MAX - 1 };

	return flow_table_interface(table, &nameless);
}

/* Policy-based IPsec shows an incoming packet twice on one interface: as ESP, then decrypted. */
static inline bool is_counted_already(struct interface *interface,
				      const struct ipring_packet *packet)
{
	if (packet->decrypted)
		return interface->counts_esp;
	if (packet->direction == IPRING_IN && packet->has & IPRING_HAS_IP &&
	    (packet->proto == IPPROTO_ESP || packet->proto == IPPROTO_AH ||
	     (packet->has & IPRING_HAS_UDP && packet->dport == ESP_IN_UDP_PORT)))
		interface->counts_esp = true;
	return false;
}

/* A quick test that rules out nearly all packets. */
static inline bool may_be_ipsec(const struct ipring_packet *packet)
{
	return packet->decrypted | (packet->proto >= IPPROTO_ESP) |
	       (packet->dport == ESP_IN_UDP_PORT);
}

static bool has_ended(const struct conversation *row, int64_t now_ns)
{
	return now_ns > row->last_ns && (uint64_t)now_ns - row->last_ns > IDLE_MAX_NS;
}

/* Which idle rows go besides those that have ended. */
enum eviction { EVICT_NONE, EVICT_BRIEF, EVICT_ALL };

static bool is_evicted(const struct conversation *row, enum eviction eviction)
{
	/* Brief ones were active in a single interval, as those of a scan are. */
	return eviction == EVICT_ALL || (eviction == EVICT_BRIEF && row->began_ns == row->first_ns);
}

static void move_row(struct flow_table *table, const struct conversation *row, uint32_t position)
{
	struct flow_hash *hash = &table->hash;

	if (row->active)
		table->active[row->active - 1] = &hash->rows[position];
	if (table->high_waters)
		memcpy(table->high_waters[position], table->high_waters[row - hash->rows],
		       sizeof(*table->high_waters));
	if (table->high_waters && row->key.in_tunnel)
		table->connections[position] = table->connections[row - hash->rows];
	if (hash->tcp)
		hash->tcp[position] = *flow_hash_tcp(hash, row);
	hash->rows[position] = *row;
}

/* Active rows stay, but may move. */
static void forget(struct flow_table *table, int64_t now_ns, enum eviction eviction)
{
	struct flow_hash *hash = &table->hash;
	uint32_t kept = 0;

	for (struct conversation *row = hash->rows; row < hash->rows + hash->count; row++) {
		struct interface *interface = &table->interfaces[row->key.interface];

		if (!row->active &&
		    (interface->gone || has_ended(row, now_ns) || is_evicted(row, eviction))) {
			bool is_owned = row->key.owner && table->high_waters;

			conversation_add(is_owned ? &interface->owned : &interface->other, row);
			if (table->keeps_tcp)
				tcp_counts_add(is_owned ? &interface->owned_tcp :
							  &interface->other_tcp,
					       flow_hash_tcp(hash, row));
			continue;
		}
		if (row != &hash->rows[kept])
			move_row(table, row, kept);
		kept++;
	}
	if (kept < hash->count)
		flow_hash_keep(hash, kept);
	table->forget_at = 2 * kept + FORGET_ROWS_MIN;
}

void flow_table_forget_idle(struct flow_table *table, int64_t now_ns)
{
	forget(table, now_ns, EVICT_NONE);
}

void flow_table_evict_idle(struct flow_table *table, int64_t now_ns)
{
	forget(table, now_ns, EVICT_ALL);
}

/* Idle rows give way, so that a scan cannot keep real conversations out. */
static __attribute__((noinline)) struct conversation *
row_in_full_table(struct flow_table *table, struct key key, int64_t now_ns)
{
	struct flow_hash *hash = &table->hash;
	struct conversation *row = NULL;

	if (!table->all_active) {
		forget(table, now_ns, EVICT_BRIEF);
		/* Or else the table would soon be searched again. */
		if (hash->count > hash->capacity - hash->capacity / 8) {
			forget(table, now_ns, EVICT_ALL);
			table->all_active = true;
		}
		row = flow_hash_row(hash, key);
	}
	table->overflowed |= !row;
	return row ?: &table->interfaces[key.interface].other;
}

static void activate(struct flow_table *table, struct conversation *row, int64_t time_ns)
{
	if (!row->begun || time_ns < row->began_ns || has_ended(row, time_ns))
		row->began_ns = time_ns;
	row->begun = true;
	row->first_ns = row->last_ns = time_ns;
	table->active[table->active_count++] = row;
	row->active = table->active_count;
}

void flow_table_activate_other(struct flow_table *table, struct interface *interface,
			       int64_t time_ns)
{
	if (!interface->other.active)
		activate(table, &interface->other, time_ns);
}

static always_inline void add_to_row(struct flow_table *table, struct conversation *row,
				     struct addition addition)
{
	if (unlikely(!row->active))
		activate(table, row, addition.time_ns);
	row->recent[addition.dir].packets += addition.amount.packets;
	row->recent[addition.dir].bytes += addition.amount.bytes;
	row->tcp_flags[addition.dir] |= addition.tcp_flags;
	if (likely(addition.time_ns >= row->last_ns)) {
		row->last_ns = addition.until_ns;
	} else {
		row->last_ns = MAX(row->last_ns, addition.until_ns);
		row->first_ns = MIN(row->first_ns, addition.time_ns);
		row->began_ns = MIN(row->began_ns, addition.time_ns);
	}
}

/* Returns the row that took it, which lasts until the next call. */
static always_inline struct conversation *add_to_key(struct flow_table *table, struct key key,
						     struct addition addition)
{
	struct conversation *row = flow_hash_row(&table->hash, key);

	if (unlikely(!row))
		row = row_in_full_table(table, key, addition.time_ns);
	add_to_row(table, row, addition);
	return row;
}

void flow_table_flush(struct flow_table *table)
{
	const struct queued *end = table->queue + table->queued;

	for (const struct queued *next = table->queue; next < end; next++)
		flow_hash_prefetch_row(&table->hash, flow_hash_home(&table->hash, next->hash));
	for (const struct queued *next = table->queue; next < end; next++) {
		uint32_t *at = flow_hash_search(&table->hash, &next->key, next->hash);
		struct conversation *row = likely(*at) ? &table->hash.rows[*at - 1] :
							 flow_hash_add(&table->hash, at, next->key);

		if (unlikely(!row))
			row = row_in_full_table(table, next->key, next->addition.time_ns);
		add_to_row(table, row, next->addition);
	}
	table->queued = 0;
}

/*
 * A large table is not in the CPU's caches, so additions queue up, and share the wait for memory.
 * With 100,000 flows, that saves a quarter of the time that a file takes, or more.
 */
static always_inline void add_soon(struct flow_table *table, struct key key,
				   struct addition addition)
{
	uint64_t hash;

	if (likely(table->hash.count < CACHED_ROWS_MAX)) {
		add_to_key(table, key, addition);
		return;
	}
	hash = flow_hash_of(&table->hash, &key);
	__builtin_prefetch(&table->hash.index[flow_hash_home(&table->hash, hash)]);
	table->queue[table->queued++] = (struct queued){ key, addition, hash };
	if (table->queued == QUEUE_LEN)
		flow_table_flush(table);
}

/* The addition as a row of its own, for conversation_add(). */
static struct conversation part_of(struct addition addition)
{
	struct conversation part = { .began_ns = addition.time_ns,
				     .first_ns = addition.time_ns,
				     .last_ns = addition.until_ns,
				     .active = 1 };

	part.recent[addition.dir] = addition.amount;
	part.tcp_flags[addition.dir] = addition.tcp_flags;
	return part;
}

/* As add_to_key(), and to a split of the row. */
static __attribute__((noinline)) struct conversation *add_with_split(struct flow_table *table,
								     struct key key,
								     struct addition addition,
								     struct split_key split)
{
	struct conversation *row = add_to_key(table, key, addition), part = part_of(addition);

	splits_add(&table->splits, row, split, &part);
	return row;
}

/* Apart, so that IP has the registers to itself. IP whose header is broken has no row. */
static __attribute__((noinline)) void add_without_ip(struct flow_table *table,
						     const struct ipring_packet *packet,
						     uint16_t interface, struct addition addition)
{
	if (packet->family != AF_PACKET)
		add_to_row(table, &table->interfaces[interface].other, addition);
	else if (table->splits.rows && packet->vlan_count)
		add_with_split(table, key_of_frame(packet, interface), addition,
			       split_of(packet, packet));
	else
		add_to_key(table, key_of_frame(packet, interface), addition);
}

static always_inline struct addition addition_of(const struct ipring_packet *packet)
{
	bool plain = likely(packet->segments == 1 && !packet->malformed);
	uint64_t bytes = plain ? packet->len : ipring_wire_bytes(packet);

	return (struct addition){ .amount = { packet->segments, bytes },
				  .time_ns = (int64_t)packet->time_ns,
				  .until_ns = (int64_t)packet->time_ns,
				  .dir = packet->direction == IPRING_OUT,
				  .tcp_flags =
					  packet->has & IPRING_HAS_TCP ? packet->tcp.flags : 0 };
}

static always_inline uint16_t number_of(struct flow_table *table,
					const struct ipring_interface *iface)
{
	const struct slot *slot = &table->slots[iface->slot % INTERFACES_MAX];

	if (unlikely(slot->serial != iface->serial))
		flow_table_interface(table, iface);
	return slot->interface;
}

/* Returns false if there is no room for the owner. */
static always_inline bool set_owner(struct flow_table *table, struct key *key,
				    const struct ipring_packet *packet)
{
	key->owner = owner_table_number(&table->owners, packet->owner);
	/* Only the dedup table needs these, and they would split a conversation's record. */
	if (table->high_waters) {
		key->owner_is_remote = packet->from_owner != (packet->direction == IPRING_OUT);
		key->connection = packet->connection ^ packet->connection >> CONNECTION_BITS;
	}
	return key->owner;
}

static __attribute__((noinline)) void add_for_peer(struct flow_table *table,
						   struct ipring_packet packet, uint16_t interface,
						   struct addition addition)
{
	const int dir = packet.from_owner ? IN : OUT;
	struct conversation part;
	struct conversation *row;
	struct key key;

	packet.owner = packet.peer;
	packet.connection = packet.peer_connection;
	packet.from_owner = dir == OUT;
	packet.direction = dir == OUT ? IPRING_OUT : IPRING_IN;
	key = key_of_ip(&packet, interface);
	row = set_owner(table, &key, &packet) ? flow_hash_row(&table->peers, key) : NULL;
	addition.dir = dir;
	part = part_of(addition);
	if (row)
		conversation_add(row, &part);
}

enum adding { ADD_SOON, ADD_AT_ONCE, ADD_WITH_SPLIT };

/* Returns the row that took it, unless that is left for later. */
static always_inline struct conversation *add_ip(struct flow_table *table,
						 const struct ipring_packet *packet,
						 uint16_t interface, struct addition addition,
						 enum adding adding, bool has_owners)
{
	struct key key = key_of_ip(packet, interface);

	if (has_owners && packet->owner && unlikely(!set_owner(table, &key, packet))) {
		add_to_row(table, &table->interfaces[interface].other, addition);
		return &table->interfaces[interface].other;
	}
	if (has_owners && unlikely(packet->peer))
		add_for_peer(table, *packet, interface, addition);
	if (adding == ADD_WITH_SPLIT)
		return add_with_split(table, key, addition, split_of(packet, packet));
	if (adding == ADD_AT_ONCE)
		return add_to_key(table, key, addition);
	add_soon(table, key, addition);
	return NULL;
}

static always_inline struct conversation *add_packet(struct flow_table *table,
						     const struct ipring_packet *packet,
						     enum adding adding, bool has_owners)
{
	uint16_t interface = number_of(table, packet->iface);

	if (unlikely(may_be_ipsec(packet)) &&
	    is_counted_already(&table->interfaces[interface], packet))
		return NULL;
	if (likely(packet->has & IPRING_HAS_IP))
		return add_ip(table, packet, interface, addition_of(packet), adding, has_owners);
	add_without_ip(table, packet, interface, addition_of(packet));
	return NULL;
}

/* Apart, so that the usual packet keeps its key in registers. */
static __attribute__((noinline)) struct conversation *
add_split_packet(struct flow_table *table, const struct ipring_packet *packet)
{
	return add_packet(table, packet, ADD_WITH_SPLIT, flow_table_has_owners(table));
}

static always_inline struct conversation *count_packet(struct flow_table *table,
						       const struct ipring_packet *packet,
						       enum adding adding, bool has_owners)
{
	if (table->splits.rows && unlikely(needs_split(packet)))
		return add_split_packet(table, packet);
	return add_packet(table, packet, adding, has_owners);
}

void flow_table_packet(void *table, const struct ipring_packet *packet)
{
	count_packet(table, packet, ADD_SOON, false);
}

bool flow_table_try_directed(struct flow_table *table, const struct ipring_packet *packet,
			     enum ipring_direction direction)
{
	struct ipring_packet ends = *packet; /* never in memory, since its address stays here */
	struct addition addition;

	if (!(packet->has & IPRING_HAS_IP) || may_be_ipsec(packet) ||
	    (table->splits.rows && needs_split(packet)))
		return false;
	addition = addition_of(packet);
	addition.dir = direction == IPRING_OUT;
	ends.direction = direction;
	add_ip(table, &ends, number_of(table, packet->iface), addition, ADD_SOON, false);
	return true;
}

void flow_table_owned_packet(void *table, const struct ipring_packet *packet)
{
	count_packet(table, packet, ADD_SOON, true);
}

const struct conversation *flow_table_count(struct flow_table *table,
					    const struct ipring_packet *packet)
{
	return count_packet(table, packet, ADD_AT_ONCE, flow_table_has_owners(table));
}

/* Adds to the row of inner, which may be the packet itself. */
static always_inline struct conversation *add_to_inner(struct flow_table *table,
						       const struct ipring_packet *packet,
						       const struct ipring_packet *inner,
						       uint16_t interface, struct addition addition)
{
	struct conversation *row = &table->interfaces[interface].other;
	bool is_ip = inner->has & IPRING_HAS_IP;
	struct key key = is_ip ? key_of_ip(inner, interface) : key_of_frame(inner, interface);
	uint64_t connection;

	if (is_ip && inner->owner && flow_table_has_owners(table) &&
	    !set_owner(table, &key, inner)) {
		add_to_row(table, row, addition);
		return row;
	}
	connection = key.connection;
	if (inner != packet)
		key_set_tunnel(&key, inner);
	if (table->splits.rows) {
		struct split_key split = split_of(packet, inner);

		split.tunnel_id = table->wire_tunnel_id;
		row = add_with_split(table, key, addition, split);
	} else {
		row = add_to_key(table, key, addition);
	}
	if (table->high_waters && row->key.in_tunnel)
		table->connections[row - table->hash.rows] = connection;
	return row;
}

const struct conversation *flow_table_count_inner(struct flow_table *table,
						  const struct ipring_packet *packet,
						  const struct ipring_packet *inner)
{
	uint16_t interface = number_of(table, packet->iface);
	struct addition addition = addition_of(packet);

	if (is_counted_already(&table->interfaces[interface], packet))
		return NULL;
	addition.tcp_flags = inner->has & IPRING_HAS_TCP ? inner->tcp.flags : 0;
	return add_to_inner(table, packet, inner, interface, addition);
}

struct key flow_table_list(struct flow_table *table, const struct ipring_packet *packet,
			   const struct ipring_packet *inner)
{
	const int64_t time_ns = (int64_t)packet->time_ns;
	const uint16_t interface = number_of(table, packet->iface);

	/* IP whose header is broken has no row. */
	if (!(packet->has & IPRING_HAS_IP) && packet->family != AF_PACKET)
		return table->interfaces[interface].other.key;
	return add_to_inner(table, packet, inner, interface,
			    (struct addition){ .time_ns = time_ns, .until_ns = time_ns })
		->key;
}

const struct conversation *flow_table_touch(struct flow_table *table, struct key key,
					    int64_t time_ns)
{
	return add_to_key(table, key, (struct addition){ .time_ns = time_ns, .until_ns = time_ns });
}

static always_inline void add_sum(struct flow_table *table, const struct ipring_sum *sum,
				  enum adding adding, bool has_owners)
{
	const struct ipring_packet ends = { .direction = sum->direction,
					    .family = sum->family,
					    .has = sum->has,
					    .proto = sum->proto,
					    .dscp = sum->tos >> 2,
					    .ecn = sum->tos & 3,
					    .vlan = { sum->vlan },
					    .vlan_count = !!sum->vlan,
					    .src = sum->src,
					    .dst = sum->dst,
					    .sport = sum->sport,
					    .dport = sum->dport,
					    .from_owner = sum->from_owner,
					    .connection = sum->connection,
					    .owner = sum->owner,
					    .peer = sum->peer,
					    .peer_connection = sum->peer_connection };

	add_ip(table, &ends, number_of(table, sum->iface),
	       (struct addition){ .amount = { sum->packets, sum->bytes },
				  .time_ns = (int64_t)sum->time_ns,
				  .until_ns = (int64_t)sum->until_ns,
				  .dir = sum->direction == IPRING_OUT,
				  .tcp_flags = sum->tcp_flags },
	       adding, has_owners);
}

static __attribute__((noinline)) void add_split_sum(struct flow_table *table,
						    const struct ipring_sum *sum)
{
	add_sum(table, sum, ADD_WITH_SPLIT, flow_table_has_owners(table));
}

/* The kernel sums neither ICMP nor frames with two tags. */
static always_inline void count_sum(struct flow_table *table, const struct ipring_sum *sum,
				    bool has_owners)
{
	if (unlikely(sum->tos | sum->vlan) && table->splits.rows)
		add_split_sum(table, sum);
	else
		add_sum(table, sum, ADD_SOON, has_owners);
}

void flow_table_sum(void *table, const struct ipring_sum *sum)
{
	count_sum(table, sum, false);
}

void flow_table_owned_sum(void *table, const struct ipring_sum *sum)
{
	count_sum(table, sum, true);
}

static void release_gone_interfaces(struct flow_table *table)
{
	for (uint32_t i = 0; i < table->interface_count; i++)
		table->interfaces[i].info.in_use &= !table->interfaces[i].gone;
	table->first_unused = 0;
	table->any_gone = false;
}

void flow_table_advance(struct flow_table *table, int64_t now_ns)
{
	if (table->hash.tcp && !table->keeps_tcp)
		for_each_active (row, table)
			*flow_table_tcp(table, row) = (struct ipring_tcp_counts){ 0 };
	for_each_active (row, table)
		conversation_advance(row);
	table->active_count = 0;
	table->all_active = false;
	if (table->splits.count)
		flow_hash_keep(&table->splits, 0);
	if (table->peers.count)
		flow_hash_keep(&table->peers, 0);
	if (table->hash.count >= table->forget_at || table->any_gone)
		flow_table_forget_idle(table, now_ns);
	if (table->any_gone)
		release_gone_interfaces(table);
}
