// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "tally.h"

#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "run/messages.h"
#include "splits.h"

#define ESP_IN_UDP_PORT 4500
#define CACHED_ROWS_MAX 2048
#define FORGET_ROWS_MIN 1024

int tally_init(struct tally *tally, uint32_t capacity, size_t owner_memory)
{
	int err;

	tally->interfaces = calloc(INTERFACES_MAX, sizeof(*tally->interfaces));
	tally->slots = calloc(INTERFACES_MAX, sizeof(*tally->slots));
	tally->active = calloc(capacity + INTERFACES_MAX, sizeof(struct conversation *));
	if (!tally->interfaces || !tally->slots || !tally->active)
		return out_of_memory();
	err = table_init(&tally->table, capacity);
	return !err && owner_memory ? roster_init(&tally->roster, owner_memory) : err;
}

void tally_free(struct tally *tally)
{
	table_free(&tally->table);
	free(tally->interfaces);
	free(tally->slots);
	free(tally->active);
	free(tally->levels);
	free(tally->connections);
	table_free(&tally->peers);
	table_free(&tally->splits);
	roster_free(&tally->roster);
}

/* Once all are in use, the last one takes the rest. */
static uint16_t add_interface(struct tally *tally, const struct ipring_interface *iface)
{
	uint16_t number;

	while (tally->first_unused < INTERFACES_MAX &&
	       tally->interfaces[tally->first_unused].in_use)
		tally->first_unused++;
	if (tally->first_unused == INTERFACES_MAX)
		return INTERFACES_MAX - 1;
	number = tally->first_unused;
	tally->interface_count = MAX(tally->interface_count, number + 1U);
	tally->interfaces[number] = (struct interface){
		.index = iface->index,
		.instance = iface->instance,
		.in_use = true,
		.other.key = { .interface = number, .parts = KEY_OTHER },
	};
	return number;
}

/* The library reuses a slot at once, but the counts of its last interface have yet to be shown. */
struct interface *tally_meet(struct tally *tally, const struct ipring_interface *iface)
{
	struct slot *slot = &tally->slots[iface->slot % INTERFACES_MAX];
	struct interface *interface = &tally->interfaces[slot->interface];
	char name[sizeof(interface->name)];

	if (slot->serial == iface->serial)
		return interface;
	if (!*iface->name && iface->index)
		snprintf(name, sizeof(name), "if%u", iface->index);
	else
		snprintf(name, sizeof(name), "%s", iface->name);
	/* A file does not tell of renaming, so there another name is another interface. */
	if (!slot->serial || interface->index != iface->index ||
	    interface->instance != iface->instance ||
	    (!iface->instance && strcmp(interface->name, name) != 0)) {
		interface->gone |= !!slot->serial;
		tally->any_gone |= !!slot->serial;
		slot->interface = add_interface(tally, iface);
		interface = &tally->interfaces[slot->interface];
	}
	slot->serial = iface->serial;
	memcpy(interface->name, name, sizeof(name));
	return interface;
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

static void move_row(struct tally *tally, const struct conversation *row, uint32_t place)
{
	struct table *table = &tally->table;

	if (row->active)
		tally->active[row->active - 1] = &table->rows[place];
	if (tally->levels)
		memcpy(tally->levels[place], tally->levels[row - table->rows],
		       sizeof(*tally->levels));
	if (tally->levels && row->key.in_tunnel)
		tally->connections[place] = tally->connections[row - table->rows];
	if (table->tcp)
		table->tcp[place] = *table_tcp(table, row);
	table->rows[place] = *row;
}

/* Active rows stay, but may move. */
static void forget(struct tally *tally, int64_t now_ns, enum eviction eviction)
{
	struct table *table = &tally->table;
	uint32_t kept = 0;

	for (struct conversation *row = table->rows; row < table->rows + table->count; row++) {
		struct interface *interface = &tally->interfaces[row->key.interface];

		if (!row->active &&
		    (interface->gone || has_ended(row, now_ns) || is_evicted(row, eviction))) {
			conversation_add(&interface->other, row);
			if (tally->keeps_tcp)
				tcp_counts_add(&interface->other_tcp, table_tcp(table, row));
			continue;
		}
		if (row != &table->rows[kept])
			move_row(tally, row, kept);
		kept++;
	}
	if (kept < table->count)
		table_keep(table, kept);
	tally->forget_at = 2 * kept + FORGET_ROWS_MIN;
}

void tally_forget_idle(struct tally *tally, int64_t now_ns)
{
	forget(tally, now_ns, EVICT_NONE);
}

void tally_evict_idle(struct tally *tally, int64_t now_ns)
{
	forget(tally, now_ns, EVICT_ALL);
}

/* Idle rows give way, so that a scan cannot keep real conversations out. */
static __attribute__((noinline)) struct conversation *
row_in_full_table(struct tally *tally, struct key key, int64_t now_ns)
{
	struct table *table = &tally->table;
	struct conversation *row = NULL;

	if (!tally->all_active) {
		forget(tally, now_ns, EVICT_BRIEF);
		/* Or else the table would soon be searched again. */
		if (table->count > table->capacity - table->capacity / 8) {
			forget(tally, now_ns, EVICT_ALL);
			tally->all_active = true;
		}
		row = table_row(table, key);
	}
	tally->overflowed |= !row;
	return row ?: &tally->interfaces[key.interface].other;
}

static void activate(struct tally *tally, struct conversation *row, int64_t time_ns)
{
	if (!row->begun || time_ns < row->began_ns || has_ended(row, time_ns))
		row->began_ns = time_ns;
	row->begun = true;
	row->first_ns = row->last_ns = time_ns;
	tally->active[tally->active_count++] = row;
	row->active = tally->active_count;
}

void tally_activate_other(struct tally *tally, struct interface *interface, int64_t time_ns)
{
	if (!interface->other.active)
		activate(tally, &interface->other, time_ns);
}

static always_inline void add_to_row(struct tally *tally, struct conversation *row,
				     struct addition addition)
{
	if (unlikely(!row->active))
		activate(tally, row, addition.time_ns);
	row->recent[addition.way].packets += addition.amount.packets;
	row->recent[addition.way].bytes += addition.amount.bytes;
	row->tcp_flags[addition.way] |= addition.tcp_flags;
	if (likely(addition.time_ns >= row->last_ns)) {
		row->last_ns = addition.until_ns;
	} else {
		row->last_ns = MAX(row->last_ns, addition.until_ns);
		row->first_ns = MIN(row->first_ns, addition.time_ns);
		row->began_ns = MIN(row->began_ns, addition.time_ns);
	}
}

/* Returns the row that took it, which lasts until the next call. */
static always_inline struct conversation *add_to_key(struct tally *tally, struct key key,
						     struct addition addition)
{
	struct conversation *row = table_row(&tally->table, key);

	if (unlikely(!row))
		row = row_in_full_table(tally, key, addition.time_ns);
	add_to_row(tally, row, addition);
	return row;
}

void tally_settle(struct tally *tally)
{
	const struct queued *end = tally->queue + tally->queued;

	for (const struct queued *next = tally->queue; next < end; next++)
		table_prefetch_row(&tally->table, next->home);
	for (const struct queued *next = tally->queue; next < end; next++)
		add_to_key(tally, next->key, next->addition);
	tally->queued = 0;
}

/* A large table is not in the CPU's caches, so additions queue up, and share the wait for memory.
 */
static always_inline void add_soon(struct tally *tally, struct key key, struct addition addition)
{
	uint32_t home;

	if (likely(tally->table.count < CACHED_ROWS_MAX)) {
		add_to_key(tally, key, addition);
		return;
	}
	home = table_home(&tally->table, &key);
	__builtin_prefetch(&tally->table.index[home]);
	tally->queue[tally->queued++] = (struct queued){ key, addition, home };
	if (tally->queued == QUEUE_LEN)
		tally_settle(tally);
}

/* The addition as a row of its own, for conversation_add(). */
static struct conversation part_of(struct addition addition)
{
	struct conversation part = { .began_ns = addition.time_ns,
				     .first_ns = addition.time_ns,
				     .last_ns = addition.until_ns,
				     .active = 1 };

	part.recent[addition.way] = addition.amount;
	part.tcp_flags[addition.way] = addition.tcp_flags;
	return part;
}

/* As add_to_key(), and to a split of the row. */
static __attribute__((noinline)) struct conversation *add_with_split(struct tally *tally,
								     struct key key,
								     struct addition addition,
								     struct split_key split)
{
	struct conversation *row = add_to_key(tally, key, addition), part = part_of(addition);

	splits_add(&tally->splits, row, split, &part);
	return row;
}

/* Apart, so that IP has the registers to itself. IP whose header is broken has no row. */
static __attribute__((noinline)) void add_without_ip(struct tally *tally,
						     const struct ipring_packet *packet,
						     uint16_t interface, struct addition addition)
{
	if (packet->family != AF_PACKET)
		add_to_row(tally, &tally->interfaces[interface].other, addition);
	else if (tally->splits.rows && packet->vlan_count)
		add_with_split(tally, key_of_frame(packet, interface), addition,
			       split_of(packet, packet));
	else
		add_to_key(tally, key_of_frame(packet, interface), addition);
}

static always_inline struct addition addition_of(const struct ipring_packet *packet)
{
	bool plain = likely(packet->segments == 1 && !packet->malformed);
	uint64_t bytes = plain ? packet->len : ipring_wire_bytes(packet);

	return (struct addition){ .amount = { packet->segments, bytes },
				  .time_ns = (int64_t)packet->time_ns,
				  .until_ns = (int64_t)packet->time_ns,
				  .way = packet->direction == IPRING_OUT,
				  .tcp_flags =
					  packet->has & IPRING_HAS_TCP ? packet->tcp.flags : 0 };
}

static always_inline uint16_t number_of(struct tally *tally, const struct ipring_interface *iface)
{
	const struct slot *slot = &tally->slots[iface->slot % INTERFACES_MAX];

	if (unlikely(slot->serial != iface->serial))
		tally_meet(tally, iface);
	return slot->interface;
}

/* Returns false if there is no room for the owner. */
static always_inline bool set_owner(struct tally *tally, struct key *key,
				    const struct ipring_packet *packet)
{
	key->owner = roster_number(&tally->roster, packet->owner);
	/* Only the ledger needs these, and they would split a conversation's record. */
	if (tally->levels) {
		key->owner_is_remote = packet->from_owner != (packet->direction == IPRING_OUT);
		key->connection = packet->connection ^ packet->connection >> CONNECTION_BITS;
	}
	return key->owner;
}

static __attribute__((noinline)) void add_for_peer(struct tally *tally, struct ipring_packet packet,
						   uint16_t interface, struct addition addition)
{
	const int way = packet.from_owner ? IN : OUT;
	struct conversation part;
	struct conversation *row;
	struct key key;

	packet.owner = packet.peer;
	packet.connection = packet.peer_connection;
	packet.from_owner = way == OUT;
	packet.direction = way == OUT ? IPRING_OUT : IPRING_IN;
	key = key_of_ip(&packet, interface);
	row = set_owner(tally, &key, &packet) ? table_row(&tally->peers, key) : NULL;
	addition.way = way;
	part = part_of(addition);
	if (row)
		conversation_add(row, &part);
}

enum adding { ADD_SOON, ADD_AT_ONCE, ADD_WITH_SPLIT };

/* Returns the row that took it, unless that is left for later. */
static always_inline struct conversation *add_ip(struct tally *tally,
						 const struct ipring_packet *packet,
						 uint16_t interface, struct addition addition,
						 enum adding adding, bool has_owners)
{
	struct key key = key_of_ip(packet, interface);

	if (has_owners && packet->owner && unlikely(!set_owner(tally, &key, packet))) {
		add_to_row(tally, &tally->interfaces[interface].other, addition);
		return &tally->interfaces[interface].other;
	}
	if (has_owners && unlikely(packet->peer))
		add_for_peer(tally, *packet, interface, addition);
	if (adding == ADD_WITH_SPLIT)
		return add_with_split(tally, key, addition, split_of(packet, packet));
	if (adding == ADD_AT_ONCE)
		return add_to_key(tally, key, addition);
	add_soon(tally, key, addition);
	return NULL;
}

static always_inline struct conversation *add_packet(struct tally *tally,
						     const struct ipring_packet *packet,
						     enum adding adding, bool has_owners)
{
	uint16_t interface = number_of(tally, packet->iface);

	if (unlikely(may_be_ipsec(packet)) &&
	    is_counted_already(&tally->interfaces[interface], packet))
		return NULL;
	if (likely(packet->has & IPRING_HAS_IP))
		return add_ip(tally, packet, interface, addition_of(packet), adding, has_owners);
	add_without_ip(tally, packet, interface, addition_of(packet));
	return NULL;
}

/* Apart, so that the usual packet keeps its key in registers. */
static __attribute__((noinline)) struct conversation *
add_split_packet(struct tally *tally, const struct ipring_packet *packet)
{
	return add_packet(tally, packet, ADD_WITH_SPLIT, tally_has_owners(tally));
}

static always_inline struct conversation *count_packet(struct tally *tally,
						       const struct ipring_packet *packet,
						       enum adding adding, bool has_owners)
{
	if (tally->splits.rows && unlikely(needs_split(packet)))
		return add_split_packet(tally, packet);
	return add_packet(tally, packet, adding, has_owners);
}

void tally_packet(void *tally, const struct ipring_packet *packet)
{
	count_packet(tally, packet, ADD_SOON, false);
}

void tally_owned_packet(void *tally, const struct ipring_packet *packet)
{
	count_packet(tally, packet, ADD_SOON, true);
}

const struct conversation *tally_count(struct tally *tally, const struct ipring_packet *packet)
{
	return count_packet(tally, packet, ADD_AT_ONCE, tally_has_owners(tally));
}

const struct conversation *tally_count_inner(struct tally *tally,
					     const struct ipring_packet *packet,
					     const struct ipring_packet *inner)
{
	uint16_t interface = number_of(tally, packet->iface);
	struct conversation *row = &tally->interfaces[interface].other;
	struct addition addition = addition_of(packet);
	bool is_ip = inner->has & IPRING_HAS_IP;
	struct key key = is_ip ? key_of_ip(inner, interface) : key_of_frame(inner, interface);
	uint64_t connection;

	if (is_counted_already(&tally->interfaces[interface], packet))
		return NULL;
	addition.tcp_flags = inner->has & IPRING_HAS_TCP ? inner->tcp.flags : 0;
	if (is_ip && inner->owner && tally_has_owners(tally) && !set_owner(tally, &key, inner)) {
		add_to_row(tally, row, addition);
		return row;
	}
	connection = key.connection;
	key_set_tunnel(&key, inner);
	if (tally->splits.rows) {
		struct split_key split = split_of(packet, inner);

		split.tunnel_id = tally->wire_tunnel_id;
		row = add_with_split(tally, key, addition, split);
	} else {
		row = add_to_key(tally, key, addition);
	}
	if (tally->levels && row->key.in_tunnel)
		tally->connections[row - tally->table.rows] = connection;
	return row;
}

const struct conversation *tally_touch(struct tally *tally, struct key key, int64_t time_ns)
{
	return add_to_key(tally, key, (struct addition){ .time_ns = time_ns, .until_ns = time_ns });
}

static always_inline void add_sum(struct tally *tally, const struct ipring_sum *sum,
				  enum adding adding, bool has_owners)
{
	const struct ipring_packet ends = { .direction = sum->direction,
					    .family = sum->family,
					    .has = sum->has,
					    .proto = sum->proto,
					    .dscp = sum->tos >> 2,
					    .ecn = sum->tos & 3,
					    .src = sum->src,
					    .dst = sum->dst,
					    .sport = sum->sport,
					    .dport = sum->dport,
					    .from_owner = sum->from_owner,
					    .connection = sum->connection,
					    .owner = sum->owner,
					    .peer = sum->peer,
					    .peer_connection = sum->peer_connection };

	add_ip(tally, &ends, number_of(tally, sum->iface),
	       (struct addition){ .amount = { sum->packets, sum->bytes },
				  .time_ns = (int64_t)sum->time_ns,
				  .until_ns = (int64_t)sum->until_ns,
				  .way = sum->direction == IPRING_OUT,
				  .tcp_flags = sum->tcp_flags },
	       adding, has_owners);
}

static __attribute__((noinline)) void add_split_sum(struct tally *tally,
						    const struct ipring_sum *sum)
{
	add_sum(tally, sum, ADD_WITH_SPLIT, tally_has_owners(tally));
}

/* The kernel sums neither ICMP nor tagged frames. */
static always_inline void count_sum(struct tally *tally, const struct ipring_sum *sum,
				    bool has_owners)
{
	if (unlikely(sum->tos) && tally->splits.rows)
		add_split_sum(tally, sum);
	else
		add_sum(tally, sum, ADD_SOON, has_owners);
}

void tally_sum(void *tally, const struct ipring_sum *sum)
{
	count_sum(tally, sum, false);
}

void tally_owned_sum(void *tally, const struct ipring_sum *sum)
{
	count_sum(tally, sum, true);
}

static void release_gone_interfaces(struct tally *tally)
{
	for (uint32_t i = 0; i < tally->interface_count; i++)
		tally->interfaces[i].in_use &= !tally->interfaces[i].gone;
	tally->first_unused = 0;
	tally->any_gone = false;
}

void tally_advance(struct tally *tally, int64_t now_ns)
{
	if (tally->table.tcp && !tally->keeps_tcp)
		for_each_active (row, tally)
			*tally_tcp(tally, row) = (struct tcp_counts){ 0 };
	for_each_active (row, tally)
		conversation_advance(row);
	tally->active_count = 0;
	tally->all_active = false;
	if (tally->splits.count)
		table_keep(&tally->splits, 0);
	if (tally->peers.count)
		table_keep(&tally->peers, 0);
	if (tally->table.count >= tally->forget_at || tally->any_gone)
		tally_forget_idle(tally, now_ns);
	if (tally->any_gone)
		release_gone_interfaces(tally);
}
