// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "ledger.h"

#include <stdlib.h>

#include "run/messages.h"

#define FORGET_ACCOUNTS_MIN 1024
/* No packet takes this long from one interface of a host to the next. */
#define CROSSING_MAX_NS ((int64_t)NS_PER_SEC / 2)

int ledger_init(struct ledger *ledger, struct tally *tally)
{
	/* Half is kept free for the next interval, whose rows may all be new connections. */
	uint32_t capacity = 2 * tally->table.capacity;

	ledger->accounts = calloc(capacity, sizeof(*ledger->accounts));
	ledger->active = calloc(capacity, sizeof(*ledger->active));
	tally->levels = calloc(tally->table.capacity, sizeof(*tally->levels));
	tally->connections = calloc(tally->table.capacity, sizeof(*tally->connections));
	if (!ledger->accounts || !ledger->active || !tally->levels || !tally->connections)
		return out_of_memory();
	return table_init(&tally->peers, tally->table.capacity) ?:
		       table_init(&ledger->table, capacity);
}

void ledger_free(struct ledger *ledger)
{
	table_free(&ledger->table);
	free(ledger->accounts);
	free(ledger->active);
}

/* A connection's later fragments and ICMP errors have rows of their own at each point. */
static struct key connection_of(const struct tally *tally, const struct conversation *row)
{
	const struct key *point = &row->key;
	uint64_t connection = point->connection;

	if (point->in_tunnel)
		connection = tally->connections[row - tally->table.rows];
	return (struct key){ .owner = point->owner,
			     .connection = connection,
			     .proto = point->proto,
			     .parts = point->parts & (KEY_IPV6 | KEY_LOCAL_PORT) };
}

/*
 * A container has its own address where it is the remote end, before any NAT. Otherwise the younger
 * interface is the nearer: a veth is made after its bridge, and a VLAN after its link.
 */
static bool is_nearer(const struct tally *tally, const struct key *a, const struct key *b)
{
	if (a->owner_is_remote != b->owner_is_remote)
		return a->owner_is_remote;
	return tally->interfaces[a->interface].index > tally->interfaces[b->interface].index;
}

static void activate(struct ledger *ledger, uint32_t place, const struct conversation *point)
{
	struct conversation *sum = &ledger->table.rows[place];
	struct account *account = &ledger->accounts[place];

	if (!sum->begun)
		*account = (struct account){ .point = point->key };
	if (account->interval + 1 != ledger->interval &&
	    point->first_ns - sum->last_ns > CROSSING_MAX_NS)
		memcpy(account->marked, account->counted, sizeof(account->counted));
	if (point->first_ns - account->marked_ns > CROSSING_MAX_NS) {
		memcpy(account->arrived, account->marked, sizeof(account->marked));
		memcpy(account->marked, account->counted, sizeof(account->counted));
		account->marked_ns = point->first_ns;
	}
	account->interval = ledger->interval;
	ledger->active[ledger->active_count++] = place;
	sum->active = ledger->active_count;
	sum->begun = true;
	sum->began_ns = point->began_ns;
	sum->first_ns = point->first_ns;
	sum->last_ns = point->last_ns;
}

/*
 * A point lags only by packets that were on their way when the last interval ended. One that is
 * further behind has missed some, as when a route changes, and must not make up for them.
 */
static struct amount starting_level(const struct account *account, int way, struct amount level)
{
	if (level.bytes < account->arrived[way].bytes)
		return account->arrived[way];
	return level.bytes > account->counted[way].bytes ? account->counted[way] : level;
}

static void raise_level(struct conversation *sum, const struct account *account, int way,
			struct amount *level, struct amount recent)
{
	const struct amount *counted = &account->counted[way];

	*level = starting_level(account, way, *level);
	level->packets += recent.packets;
	level->bytes += recent.bytes;
	if (level->bytes <= counted->bytes + sum->recent[way].bytes)
		return;
	sum->recent[way].bytes = level->bytes - counted->bytes;
	sum->recent[way].packets = level->packets - MIN(level->packets, counted->packets);
}

static void take_point(struct ledger *ledger, struct tally *tally, const struct conversation *point)
{
	struct conversation *sum = table_row(&ledger->table, connection_of(tally, point));
	uint32_t place = sum - ledger->table.rows;
	struct account *account = &ledger->accounts[place];
	struct amount *levels = tally->levels[point - tally->table.rows];
	bool is_new = point->began_ns == point->first_ns;
	bool joins_late = is_new && sum->begun && point->began_ns > sum->began_ns + CROSSING_MAX_NS;
	int64_t began_ns = sum->begun ? MIN(sum->began_ns, point->began_ns) : point->began_ns;

	if (!sum->active)
		activate(ledger, place, point);
	if (is_nearer(tally, &point->key, &account->point))
		account->point = point->key;
	sum->began_ns = began_ns;
	sum->first_ns = MIN(sum->first_ns, point->first_ns);
	sum->last_ns = MAX(sum->last_ns, point->last_ns);
	for (int way = IN; way <= OUT; way++) {
		int seen = way ^ point->key.owner_is_remote;

		if (is_new)
			levels[way] = joins_late ? account->counted[way] : (struct amount){ 0 };
		raise_level(sum, account, way, &levels[way], point->recent[seen]);
		sum->tcp_flags[way] |= point->tcp_flags[seen];
	}
}

/* Loopback is a connection's only point, so this needs no level. It must follow take_point(). */
static void take_peer(struct ledger *ledger, const struct tally *tally,
		      const struct conversation *peer)
{
	struct key key = connection_of(tally, peer);
	uint32_t known = *table_place(&ledger->table, &key), place;
	struct conversation *sum, part = *peer;

	/* Half of the table must stay free for the next interval. */
	if (ledger->active_count >= tally->table.capacity &&
	    !(known && ledger->table.rows[known - 1].active))
		return;
	sum = table_row(&ledger->table, key);
	place = sum - ledger->table.rows;
	if (sum->begun)
		part.began_ns = MIN(part.began_ns, sum->began_ns);
	if (!sum->active)
		activate(ledger, place, &part);
	part.active = sum->active;
	conversation_add(sum, &part);
	/* ledger_advance() adds it again. The points' levels must not be held against it. */
	for (int way = IN; way <= OUT; way++) {
		ledger->accounts[place].counted[way].packets -= peer->recent[way].packets;
		ledger->accounts[place].counted[way].bytes -= peer->recent[way].bytes;
	}
}

void ledger_take(struct ledger *ledger, struct tally *tally)
{
	ledger->interval++;
	for_each_active (row, tally)
		if (row->key.owner)
			take_point(ledger, tally, row);
	for (uint32_t i = 0; i < tally->peers.count; i++)
		take_peer(ledger, tally, &tally->peers.rows[i]);
}

void ledger_forget(struct ledger *ledger, const struct tally *tally, int64_t before_ns)
{
	struct table *table = &ledger->table;
	uint32_t kept = 0;

	for (uint32_t place = 0; place < table->count; place++) {
		const struct account *account = &ledger->accounts[place];

		if (tally->interfaces[account->point.interface].gone ||
		    (account->interval != ledger->interval &&
		     table->rows[place].last_ns < before_ns))
			continue;
		if (kept < place) {
			ledger->accounts[kept] = *account;
			table->rows[kept] = table->rows[place];
		}
		kept++;
	}
	if (kept < table->count)
		table_keep(table, kept);
	ledger->forget_at = 2 * kept + FORGET_ACCOUNTS_MIN;
}

void ledger_advance(struct ledger *ledger, const struct tally *tally, int64_t now_ns)
{
	const struct table *table = &ledger->table;

	for (uint32_t i = 0; i < ledger->active_count; i++) {
		struct conversation *sum = &table->rows[ledger->active[i]];
		struct account *account = &ledger->accounts[ledger->active[i]];

		for (int way = IN; way <= OUT; way++) {
			account->counted[way].packets += sum->recent[way].packets;
			account->counted[way].bytes += sum->recent[way].bytes;
		}
		conversation_advance(sum);
	}
	ledger->active_count = 0;
	if (ledger->keeps_idle || table->count >= ledger->forget_at || tally->any_gone)
		ledger_forget(ledger, tally,
			      now_ns - (ledger->keeps_idle ? IDLE_MAX_NS : CROSSING_MAX_NS));
	if (table->count > table->capacity / 2)
		ledger_forget(ledger, tally, INT64_MAX);
}
