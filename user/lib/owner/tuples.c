// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "join_tables.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <sys/param.h>

#define CHECKS_PER_ENTRY 2
#define CHECKS_WHEN_FULL 16
/* The longest that reading one round's socket events is assumed to take. */
#define READING_MAX_NS (NS_PER_SEC / 2)

static const struct socket *last_socket(const struct tuple_entry *entry)
{
	return history_last(&entry->end.sockets)->holder;
}

/* Makes the hooks emit a flow event again if the flow has another packet. */
static void clear_dedup(struct tuples *tuples, const struct tuple_entry *entry)
{
	uint64_t cookie = last_socket(entry)->cookie;
	struct dedup_socket *of_socket = &tuples->dedup->sockets[DEDUP_SOCKET_INDEX(cookie)];
	struct dedup_flow *of_flow = &tuples->dedup->flows[entry->end.dedup_index];

	if (last_socket(entry)->closed_ns != STILL_OPEN)
		return;
	if (of_socket->connected == cookie)
		of_socket->connected = 0;
	for (int way = 0; way < DEDUP_FLOW_WAYS; way++)
		if ((uint32_t)of_flow->ways[way] == (uint32_t)cookie)
			of_flow->ways[way] = 0;
}

static void destroy(struct tuples *tuples, struct tuple_entry *entry)
{
	struct tuple_entry **link = tuples_bucket(tuples, &entry->tuple);

	while (*link != entry)
		link = &(*link)->next;
	*link = entry->next;
	clear_dedup(tuples, entry);
	history_free(&entry->end.sockets, socket_release);
	tuples->count--;
	free(entry);
}

static bool is_open_connection(const struct tuple_entry *entry)
{
	return entry->tuple.proto == IPPROTO_TCP &&
	       history_last(&entry->end.sockets)->how != FLOW_OFFERED &&
	       socket_is_in_use(last_socket(entry));
}

static bool has_expired(const struct tuples *tuples, const struct tuple_entry *entry)
{
	uint64_t last_ns, timeout_ns = LINGER_NS;

	if (is_open_connection(entry))
		return false;
	last_ns = MAX(entry->seen_ns, (uint64_t)history_last(&entry->end.sockets)->since_ns);
	if (last_socket(entry)->closed_ns != STILL_OPEN) {
		last_ns = MAX(last_ns, last_socket(entry)->closed_ns);
		if (!entry->seen_ns || entry->tuple.proto != IPPROTO_TCP)
			timeout_ns = RESOLVING_NS;
	}
	if (tuples->count > tuples->count_max / 4)
		timeout_ns = RESOLVING_NS;
	return last_ns + timeout_ns < tuples->forget_ns;
}

/*
 * An idle flow of an open socket may just have resumed. The dedup cache suppressed its event, and
 * its packets are not delivered yet, so destroying the entry now would leave them without an owner.
 * Clear the dedup entry first, and destroy the entry once those packets have been delivered.
 */
static bool may_destroy(struct tuples *tuples, struct tuple_entry *entry)
{
	if (last_socket(entry)->closed_ns != STILL_OPEN)
		return true;
	if (!entry->end.cleared_s) {
		clear_dedup(tuples, entry);
		entry->end.cleared_s = (tuples->now_ns + READING_MAX_NS) / NS_PER_SEC + 1;
	}
	return (uint64_t)entry->end.cleared_s * NS_PER_SEC < tuples->forget_ns;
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

		if (has_expired(tuples, entry) && may_destroy(tuples, entry))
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
	       (entry->netns != event->netns || !tuples_equal(&entry->tuple, &event->tuple)))
		entry = entry->next;
	return entry;
}

/* Takes over the reference to the socket. */
static bool add_socket(struct tuples *tuples, struct tuple_entry *entry, struct socket *socket,
		       const struct socket_event *event)
{
	struct period *last = history_last(&entry->end.sockets);
	struct period period = { .since_ns = event->boot_ns, .how = event->how, .holder = socket };

	/*
	 * A FLOW_OLD event has no start time, so it must not displace a socket that is still open.
	 */
	if (last &&
	    (last->holder == socket || (event->how == FLOW_OLD && last->how != FLOW_OFFERED &&
					socket_is_in_use(last->holder)))) {
		socket_release(socket);
		return true;
	}
	/* An accepted socket replaces its listener in the period that began with the SYN. */
	if (last && last->how == FLOW_OFFERED && event->how != FLOW_OFFERED &&
	    !socket->created_ns) {
		socket_set_listener(socket, last->holder);
		last->holder = socket;
		last->how = FLOW_RECEIVED;
		return true;
	}
	if (!last && event->how == FLOW_OLD && socket->closed_ns == STILL_OPEN)
		period.since_ns = socket->created_ns;
	return history_add(&entry->end.sockets, period, tuples->forget_ns, socket_release);
}

bool tuples_add_end(struct tuples *tuples, const struct flow_event *event)
{
	struct socket *socket = sockets_hold(tuples->sockets, &event->head);
	struct tuple_entry *entry = find_end(tuples, event);

	if (!socket) {
		bool is_full = tuples->sockets->count == tuples->sockets->count_max;

		/* No owner is better than the previous socket's. */
		if (entry)
			entry->end.over_ns = event->head.boot_ns;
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
		entry->end = (struct end){ .serial = ++tuples->last_serial,
					   .dedup_index = event->dedup_index };
	}
	entry->end.cleared_s = 0;
	return add_socket(tuples, entry, socket, &event->head);
}

void tuples_clear(struct tuples *tuples)
{
	while (tuples->first_to_check)
		destroy(tuples, take_next_to_check(tuples));
}
