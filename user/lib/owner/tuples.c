// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "join_tables.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <sys/param.h>

#define CHECKS_PER_ENTRY 2
#define CHECKS_WHEN_FULL 16
/* The hooks' coarse clock may end a lease a tick late. */
#define LEASE_NS ((1ULL << LEASE_BITS) + 100 * NS_PER_MS)
/* The usual time from an interface to the refusal of a datagram, with room to spare. */
#define REFUSING_NS NS_PER_MS

static const struct socket *last_socket(const struct tuple_entry *entry)
{
	return history_last(&entry->sockets)->holder;
}

static void destroy(struct tuples *tuples, struct tuple_entry *entry)
{
	struct tuple_entry **link = tuples_bucket(tuples, &entry->tuple);
	const uint64_t cookie = last_socket(entry)->cookie;
	__u64 *connected = &tuples->dedup->connected[DEDUP_SOCKET_INDEX(cookie)];

	while (*link != entry)
		link = &(*link)->next;
	*link = entry->next;
	/* Makes the hooks emit a flow event again if the connection has another packet. */
	if (last_socket(entry)->closed_ns == STILL_OPEN && *connected == cookie)
		*connected = 0;
	history_free(&entry->sockets, socket_release);
	tuples->count--;
	free(entry);
}

static bool is_open_connection(const struct tuple_entry *entry)
{
	return entry->tuple.proto == IPPROTO_TCP &&
	       history_last(&entry->sockets)->how != FLOW_OFFERED &&
	       socket_is_in_use(last_socket(entry));
}

static bool has_expired(const struct tuples *tuples, const struct tuple_entry *entry)
{
	uint64_t last_ns, timeout_ns = LINGER_NS;

	if (is_open_connection(entry))
		return false;
	last_ns = MAX(entry->seen_ns, (uint64_t)history_last(&entry->sockets)->since_ns);
	if (entry->until_ns != STILL_OPEN)
		last_ns = MAX(last_ns, entry->until_ns);
	if (last_socket(entry)->closed_ns != STILL_OPEN) {
		last_ns = MAX(last_ns, last_socket(entry)->closed_ns);
		if (!entry->seen_ns || entry->tuple.proto != IPPROTO_TCP)
			timeout_ns = RESOLVING_NS;
	}
	if (tuples->count > tuples->count_max / 4)
		timeout_ns = RESOLVING_NS;
	return last_ns + timeout_ns < tuples->forget_ns;
}

static void check_later(struct tuples *tuples, struct tuple_entry *entry)
{
	entry->next_to_check = NULL;
	if (tuples->first_to_check)
		tuples->last_to_check->next_to_check = entry;
	else
		tuples->first_to_check = entry;
	tuples->last_to_check = entry;
}

static struct tuple_entry *take_next_to_check(struct tuples *tuples)
{
	struct tuple_entry *entry = tuples->first_to_check;

	tuples->first_to_check = entry->next_to_check;
	return entry;
}

/* Each new entry checks a few old ones for expiry, so that the table needs no timer. */
static void make_room(struct tuples *tuples)
{
	for (int checks = 0; checks < CHECKS_PER_ENTRY && tuples->first_to_check; checks++) {
		struct tuple_entry *entry = take_next_to_check(tuples);

		if (has_expired(tuples, entry))
			destroy(tuples, entry);
		else
			check_later(tuples, entry);
	}
	for (int checks = 0; tuples->count >= tuples->count_max && tuples->first_to_check;
	     checks++) {
		struct tuple_entry *entry = take_next_to_check(tuples);

		if (checks < CHECKS_WHEN_FULL && is_open_connection(entry))
			check_later(tuples, entry);
		else
			destroy(tuples, entry);
	}
}

static struct tuple_entry *add_entry(struct tuples *tuples, const struct tuple *tuple)
{
	struct tuple_entry **bucket = tuples_bucket(tuples, tuple), *entry;

	make_room(tuples);
	entry = malloc(sizeof(*entry));
	if (!entry)
		return NULL;
	*entry = (struct tuple_entry){ .tuple = *tuple, .next = *bucket };
	*bucket = entry;
	tuples->count++;
	check_later(tuples, entry);
	return entry;
}

static struct tuple_entry *find_end(struct tuples *tuples, const struct flow_event *event)
{
	struct tuple_entry *entry = *tuples_bucket(tuples, &event->tuple);

	while (entry &&
	       (entry->netns != event->netns || !tuples_equal(&entry->tuple, &event->tuple) ||
		(event->member && last_socket(entry)->cookie != event->head.cookie)))
		entry = entry->next;
	return entry;
}

/* Takes over the reference to the socket. */
static bool add_socket(struct tuples *tuples, struct tuple_entry *entry, struct socket *socket,
		       const struct socket_event *event)
{
	struct period *last = history_last(&entry->sockets);
	struct period period = { .since_ns = event->boot_ns, .how = event->how, .holder = socket };

	/*
	 * A FLOW_OLD event has no start time, so it must not displace a socket that is still open.
	 */
	if (last && last->how != FLOW_ENDED &&
	    (last->holder == socket || (event->how == FLOW_OLD && last->how != FLOW_OFFERED &&
					socket_is_in_use(last->holder)))) {
		socket_release(socket);
		return true;
	}
	/* An accepted socket replaces its listener in the period that began with the SYN. */
	if (last && last->how == FLOW_OFFERED && event->how != FLOW_OFFERED &&
	    !socket->created_ns) {
		struct socket *listener = last->holder;

		last->holder = socket;
		last->how = FLOW_RECEIVED;
		return socket_set_listener(socket, listener);
	}
	if (!last && event->how == FLOW_OLD && socket->closed_ns == STILL_OPEN)
		period.since_ns = socket->created_ns;
	return history_add(&entry->sockets, period, tuples->forget_ns, socket_release);
}

static bool end_flow(struct tuples *tuples, struct tuple_entry *entry, uint64_t boot_ns)
{
	const struct period ended = { .since_ns = boot_ns - REFUSING_NS,
				      .how = FLOW_ENDED,
				      .holder = history_last(&entry->sockets)->holder };

	((struct socket *)ended.holder)->references++;
	return history_add(&entry->sockets, ended, tuples->forget_ns, socket_release);
}

bool tuples_add_end(struct tuples *tuples, const struct flow_event *event)
{
	struct tuple_entry *entry = find_end(tuples, event);
	struct socket *socket;

	if (event->head.how == FLOW_ENDED)
		return !entry || end_flow(tuples, entry, event->head.boot_ns);
	socket = sockets_hold(tuples->sockets, &event->head);
	if (!socket) {
		bool is_full = tuples->sockets->count == tuples->sockets->count_max;

		/* No owner is better than the previous socket's. */
		if (entry)
			entry->over_ns = event->head.boot_ns;
		/*
		 * A closed socket is freed only with its entries, so without this the table stays
		 * full.
		 */
		make_room(tuples);
		return is_full;
	}
	if (!entry) {
		entry = add_entry(tuples, &event->tuple);
		if (!entry) {
			socket_release(socket);
			return false;
		}
		entry->netns = event->netns;
		entry->member = event->member;
		entry->serial = ++tuples->last_serial;
	}
	entry->link = event->link ?: entry->link;
	entry->until_ns =
		event->tuple.proto == IPPROTO_TCP ? STILL_OPEN : event->head.boot_ns + LEASE_NS;
	return add_socket(tuples, entry, socket, &event->head);
}

void tuples_clear(struct tuples *tuples)
{
	while (tuples->first_to_check)
		destroy(tuples, take_next_to_check(tuples));
}
