// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "join_tables.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "macros.h"

/* The longest a packet takes from its socket to an interface, maybe in another namespace. */
#define SENDING_NS NS_PER_MS

static void release_owner(void *owner)
{
	owner_release(owner);
}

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
	known[0].owner = owner_new(sockets->choice, event->pid, event->uid, event->comm,
				   write_cgroup_path(event, path + CGROUP_PATH_MAX));
	return known[0].owner;
}

static struct owner *owner_of_process(const struct sockets *sockets, uint64_t process)
{
	const struct known_process *known = sockets->processes[DEDUP_PROCESS_INDEX(process)];

	if (known[0].process == process)
		return known[0].owner;
	return known[1].process == process ? known[1].owner : NULL;
}

/* Cookies are handed out in sequence, so they need no hash. */
static struct socket *find(const struct sockets *sockets, uint64_t cookie)
{
	struct socket *socket = sockets->buckets[cookie % SOCKET_BUCKETS];

	while (socket && socket->cookie != cookie)
		socket = socket->next;
	return socket;
}

static void link_socket(struct sockets *sockets, struct socket *socket)
{
	socket->link = &sockets->buckets[socket->cookie % SOCKET_BUCKETS];
	socket->next = *socket->link;
	if (socket->next)
		socket->next->link = &socket->next;
	*socket->link = socket;
}

static void unlink_socket(struct socket *socket)
{
	*socket->link = socket->next;
	if (socket->next)
		socket->next->link = socket->link;
}

static void rename_socket(struct sockets *sockets, struct socket *socket, uint64_t cookie)
{
	unlink_socket(socket);
	socket->cookie = cookie;
	link_socket(sockets, socket);
}

/* A socket that the scan found gets its cookie with the first event that has one. */
static struct socket *find_or_rename(struct sockets *sockets, const struct socket_event *event)
{
	struct socket *socket = find(sockets, event->socket);

	if (socket)
		return socket;
	socket = find(sockets, event->address_id);
	if (socket)
		rename_socket(sockets, socket, event->socket);
	return socket;
}

struct socket *sockets_hold(struct sockets *sockets, const struct socket_event *event)
{
	struct socket *socket = find_or_rename(sockets, event);

	if (socket) {
		socket->references++;
		return socket;
	}
	sockets->overflowed |= sockets->count == sockets->count_max;
	socket = sockets->count < sockets->count_max ? malloc(sizeof(*socket)) : NULL;
	if (!socket)
		return NULL;
	*socket = (struct socket){
		.closed_ns = STILL_OPEN, .cookie = event->socket, .table = sockets, .references = 1
	};
	link_socket(sockets, socket);
	sockets->count++;
	return socket;
}

static void destroy(struct socket *socket)
{
	unlink_socket(socket);
	socket->table->count--;
	for (int side = 0; side < SIDES; side++)
		history_free(&socket->users[side], release_owner);
	free(socket);
}

void socket_release(void *holder)
{
	struct socket *socket = holder;

	while (socket && !--socket->references) {
		struct socket *listener = socket->listener;

		destroy(socket);
		socket = listener;
	}
}

static const struct owner *last_user(const struct socket *socket)
{
	const struct period *last = history_last(&socket->users[SENDER]);

	return last ? last->holder : NULL;
}

void socket_set_listener(struct socket *socket, struct socket *listener)
{
	const struct owner *taker = last_user(socket), *offerer = last_user(listener);

	if (!socket->users[SENDER].count) {
		socket_release(socket->listener);
		socket->listener = listener;
		return;
	}
	if (taker && offerer && taker->shown.pid && taker->shown.pid == offerer->shown.pid)
		listener->served_itself = true;
	else
		listener->served_others = true;
	socket_release(listener);
}

static bool set_user(struct socket *socket, enum side side, struct owner *owner, uint64_t since_ns,
		     uint64_t forget_ns)
{
	return history_add(&socket->users[side],
			   (struct period){ .since_ns = since_ns, .holder = owner_hold(owner) },
			   forget_ns, release_owner);
}

/* The first user is credited with all that came before, such as the handshake. */
static void add_first_user(struct socket *socket, struct owner *owner,
			   const struct user_event *event)
{
	struct socket *listener = socket->listener;

	set_user(socket, SENDER, owner, 0, 0);
	set_user(socket, RECEIVER, owner, 0, 0);
	socket->references += socket->closed_ns == STILL_OPEN;
	if (event->head.how == USE_CREATED)
		socket->created_ns = event->head.boot_ns;
	socket->listener = NULL;
	if (listener)
		socket_set_listener(socket, listener);
}

static bool add_next_user(struct socket *socket, struct owner *owner,
			  const struct user_event *event, uint64_t forget_ns)
{
	uint64_t sends_ns = event->head.boot_ns, receives_ns = sends_ns;

	switch ((enum use)event->head.how) {
	case USE_CREATED:
	case USE_CLOSED:
		return true;
	case USE_HELD:
		/* The scan found it open in several processes, and none has used it since. */
		owner = NULL;
		sends_ns = receives_ns = 0;
		break;
	case USE_SENT:
		if (!event->active_ns)
			receives_ns = 0;
		break;
	case USE_READ:
		/*
		 * Data that arrived after the previous process last used the socket will be read by
		 * this one, so credit it with that data and its ACKs.
		 */
		receives_ns = event->active_ns;
		sends_ns = MIN(sends_ns, event->active_ns + SENDING_NS);
		if (!event->active_ns && last_user(socket))
			sends_ns = event->head.boot_ns;
		break;
	case USE_READ_IN_TURN:
		if (!set_user(socket, RECEIVER, NULL, 0, forget_ns))
			return false;
		break;
	}
	return set_user(socket, SENDER, owner, sends_ns, forget_ns) &&
	       set_user(socket, RECEIVER, owner, receives_ns, forget_ns);
}

bool sockets_add_user(struct sockets *sockets, const struct user_event *event, uint64_t forget_ns)
{
	struct socket *socket = sockets_hold(sockets, &event->head);
	struct owner *owner = owner_of_process(sockets, event->process);
	bool added = true;

	if (!socket)
		return sockets->count == sockets->count_max;
	if (!socket->users[SENDER].count)
		add_first_user(socket, owner, event);
	else if (owner != last_user(socket))
		added = add_next_user(socket, owner, event, forget_ns);
	socket_release(socket);
	return added;
}

static void close_socket(struct socket *socket, uint64_t boot_ns)
{
	bool was_in_use = socket && socket_is_in_use(socket);

	if (socket)
		socket->closed_ns = boot_ns;
	if (was_in_use)
		socket_release(socket);
}

void sockets_close(struct sockets *sockets, const struct socket_event *event)
{
	struct socket *twin;

	close_socket(find_or_rename(sockets, event), event->boot_ns);
	/* A socket that got its cookie during the scan has a second entry, under its address. */
	twin = find(sockets, event->address_id);
	if (twin) {
		rename_socket(sockets, twin, event->socket);
		close_socket(twin, event->boot_ns);
	}
}

void sockets_clear(struct sockets *sockets)
{
	for (size_t bucket = 0; bucket < SOCKET_BUCKETS && sockets->count; bucket++)
		for (struct socket *socket = sockets->buckets[bucket], *next; socket;
		     socket = next) {
			next = socket->next;
			destroy(socket);
		}
	for (size_t dedup_index = 0; dedup_index < DEDUP_PROCESSES; dedup_index++)
		for (int age = 0; age < 2; age++)
			owner_release(sockets->processes[dedup_index][age].owner);
	memset(sockets->processes, 0, sizeof(sockets->processes));
}
