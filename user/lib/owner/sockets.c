// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "join_tables.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "macros.h"

/* The event has the names from the leaf up. Returns where the path begins. */
static const char *write_cgroup_path(const struct process_event *event, char *end)
{
	char *path = end;

	*path = '\0';
	for (size_t at = 0, len; at < event->cgroup_len; at += len + 1) {
		len = strlen(event->cgroup + at);
		path -= len + 1;
		path[0] = '/';
		memcpy(path + 1, event->cgroup + at, len);
	}
	return path == end ? "/" : path;
}

bool sockets_add_process(struct sockets *sockets, const struct process_event *event)
{
	struct known_process *known = sockets->processes[DEDUP_PROCESS_INDEX(event->process)];
	char path[CGROUP_PATH_MAX + 1];

	if (known[0].process == event->process)
		return true;
	owner_release(known[1].owner);
	known[1] = known[0];
	known[0] = (struct known_process){ .process = event->process };
	if (event->cgroup_len == CGROUP_UNKNOWN)
		return true;
	known[0].owner = owner_of_running(
		sockets->choice,
		(struct ipring_owner){ .pid = event->pid,
				       .uid = event->uid,
				       .comm = event->comm,
				       .cgroup = write_cgroup_path(event, path + CGROUP_PATH_MAX),
				       .hostname = event->hostname });
	return known[0].owner;
}

static struct owner *owner_of_process(const struct sockets *sockets, uint64_t process)
{
	const struct known_process *known = sockets->processes[DEDUP_PROCESS_INDEX(process)];

	if (known[0].process == process)
		return known[0].owner;
	return known[1].process == process ? known[1].owner : NULL;
}

static void unlink_socket(struct socket *socket)
{
	*socket->link = socket->next;
	if (socket->next)
		socket->next->link = socket->link;
}

static void close_socket(struct socket *socket, uint64_t boot_ns)
{
	const bool was_in_use = socket_is_in_use(socket);

	/* The kernel reuses addresses at once, so closed sockets would pile up in one bucket. */
	if (socket->closed_ns == STILL_OPEN)
		unlink_socket(socket);
	socket->closed_ns = MIN(socket->closed_ns, boot_ns);
	if (was_in_use)
		socket_release(socket);
}

/* Closes an earlier socket that had the same address. */
static struct socket *find(struct sockets *sockets, const struct socket_event *event)
{
	struct socket *socket = sockets->buckets[event->address_id % SOCKET_BUCKETS];
	const bool is_new = event->kind == EVENT_USER && event->how == USE_CREATED;

	while (socket && socket->address_id != event->address_id)
		socket = socket->next;
	if (!socket)
		return NULL;
	if (is_new || (socket->cookie && event->cookie && socket->cookie != event->cookie)) {
		close_socket(socket, event->boot_ns);
		return NULL;
	}
	socket->cookie = socket->cookie ?: event->cookie;
	socket->heard_of = true;
	return socket;
}

struct socket *sockets_hold(struct sockets *sockets, const struct socket_event *event)
{
	struct socket *socket = find(sockets, event);

	if (socket) {
		socket->references++;
		return socket;
	}
	sockets->overflowed |= sockets->count == sockets->count_max;
	socket = sockets->count < sockets->count_max ? malloc(sizeof(*socket)) : NULL;
	if (!socket)
		return NULL;
	*socket = (struct socket){ .closed_ns = STILL_OPEN,
				   .heard_of = true,
				   .references = 1,
				   .address_id = event->address_id,
				   .cookie = event->cookie,
				   .link = &sockets->buckets[event->address_id % SOCKET_BUCKETS],
				   .table = sockets };
	socket->next = *socket->link;
	if (socket->next)
		socket->next->link = &socket->next;
	*socket->link = socket;
	sockets->count++;
	return socket;
}

void socket_release(void *holder)
{
	struct socket *socket = holder;

	while (socket && !--socket->references) {
		struct socket *listener = socket->listener;

		if (socket->closed_ns == STILL_OPEN)
			unlink_socket(socket);
		socket->table->count--;
		owner_release(socket->owner);
		free(socket);
		socket = listener;
	}
}

/* Leaves the socket the keys that it shares with this user, who may be unknown. */
static bool narrow(struct socket *socket, struct owner *user)
{
	struct owner *earlier = socket->owner;

	if (!earlier || earlier == user)
		return true;
	socket->owner = user ? owner_shared(earlier, user) : NULL;
	owner_release(earlier);
	return socket->owner || !user;
}

bool socket_set_listener(struct socket *socket, struct socket *listener)
{
	bool narrowed = true;

	socket_release(socket->listener);
	socket->listener = socket->has_user ? NULL : listener;
	if (socket->has_user) {
		listener->served = true;
		narrowed = narrow(listener, socket->owner);
		socket_release(listener);
	}
	return narrowed;
}

static bool add_user(struct socket *socket, struct owner *user, bool uses)
{
	struct socket *listener = socket->listener;

	if (socket->has_user && socket->used == uses)
		return narrow(socket, user);
	if (socket->used)
		return true;
	owner_release(socket->owner);
	socket->owner = owner_hold(user);
	socket->references += !socket->has_user;
	socket->has_user = true;
	socket->used = uses;
	socket->listener = NULL;
	return !listener || socket_set_listener(socket, listener);
}

bool sockets_add_user(struct sockets *sockets, const struct user_event *event)
{
	struct socket *socket = sockets_hold(sockets, &event->head);
	bool added;

	if (!socket)
		return sockets->count == sockets->count_max;
	if (event->head.how == USE_CREATED)
		socket->created_ns = event->head.boot_ns;
	added = add_user(socket, owner_of_process(sockets, event->process),
			 event->head.how == USE_SENT_OR_READ);
	socket_release(socket);
	return added;
}

void sockets_close(struct sockets *sockets, const struct socket_event *event)
{
	struct socket *socket = find(sockets, event);

	if (socket)
		close_socket(socket, event->boot_ns);
}

void sockets_begin_sweep(struct sockets *sockets)
{
	for (size_t bucket = 0; bucket < SOCKET_BUCKETS; bucket++)
		for (struct socket *socket = sockets->buckets[bucket]; socket;
		     socket = socket->next)
			socket->heard_of = false;
}

/* A socket with a user has no listener, so closing it frees no other. */
void sockets_end_sweep(struct sockets *sockets, uint64_t boot_ns)
{
	for (size_t bucket = 0; bucket < SOCKET_BUCKETS; bucket++)
		for (struct socket *socket = sockets->buckets[bucket], *next; socket;
		     socket = next) {
			next = socket->next;
			if (socket->has_user && !socket->heard_of)
				close_socket(socket, boot_ns);
		}
}

void sockets_clear(struct sockets *sockets)
{
	if (sockets->count) {
		sockets_begin_sweep(sockets);
		sockets_end_sweep(sockets, 0);
	}
	for (size_t dedup_index = 0; dedup_index < DEDUP_PROCESSES; dedup_index++)
		for (int age = 0; age < 2; age++)
			owner_release(sockets->processes[dedup_index][age].owner);
	memset(sockets->processes, 0, sizeof(sockets->processes));
}

const struct socket *sockets_find(const struct sockets *sockets, uint64_t address, uint64_t cookie)
{
	const uint64_t address_id = ADDRESS_ID(address);
	const struct socket *socket = sockets->buckets[address_id % SOCKET_BUCKETS];

	while (socket && (socket->address_id != address_id || socket->cookie != cookie))
		socket = socket->next;
	return socket;
}
