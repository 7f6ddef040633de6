/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The sockets that events have named, and which process used each one when. */
#include "history.h"
#include "owner.h"
#include "owners/event.h"

#define SOCKET_BUCKETS (1 << 18)
#define SOCKETS_MAX    (1 << 19)
#define STILL_OPEN     UINT64_MAX

enum side { SENDER, RECEIVER, SIDES };

struct socket {
	uint64_t closed_ns;
	/* Of struct owner. The two sides differ, since packets arrive before anybody reads them. */
	struct history users[SIDES];
	struct socket *listener; /* that made it, until it has a user of its own */
	uint64_t created_ns;	 /* 0 if that was not seen */
	uint64_t cookie;
	struct socket *next, **link;
	struct sockets *table;
	uint32_t references; /* of flows, and one from its first user until it is closed */
	/* Of a listener: whether its own process, and any other, has accepted a connection. */
	bool served_itself, served_others;
};

struct known_process {
	uint64_t process;
	struct owner *owner;
};

/* Starts zeroed, with choice and count_max set. */
struct sockets {
	struct owner_choice *choice;
	uint32_t count, count_max;
	bool overflowed; /* a socket has ever found no room */
	/*
	 * Indexed like the kernel's dedup cache. The entry that was displaced last is kept too,
	 * since an event from another CPU may still name it.
	 */
	struct known_process processes[DEDUP_PROCESSES][2];
	struct socket *buckets[SOCKET_BUCKETS];
};

/* These return false if memory is short. No time before forget_ns will be asked about. */
bool sockets_add_process(struct sockets *sockets, const struct process_event *event);
bool sockets_add_user(struct sockets *sockets, const struct user_event *event, uint64_t forget_ns);
void sockets_close(struct sockets *sockets, const struct socket_event *event);

/* Returns a reference to the event's socket, or NULL if there is no room for it. */
struct socket *sockets_hold(struct sockets *sockets, const struct socket_event *event);
/* Accepts NULL. */
void socket_release(void *socket);

/* Takes over the reference to the listener. */
void socket_set_listener(struct socket *socket, struct socket *listener);

/* Forgets everything. No flow may refer to a socket any more. */
void sockets_clear(struct sockets *sockets);

static inline bool socket_is_in_use(const struct socket *socket)
{
	return socket->closed_ns == STILL_OPEN && socket->users[SENDER].count;
}

/* A connection not accepted yet belongs to its listener's process, if that accepted all others. */
static inline struct owner *socket_owner(const struct socket *socket, enum side side, bool offered,
					 uint64_t boot_ns)
{
	const struct history *users;
	uint32_t begun;

	if (socket->listener) {
		socket = socket->listener;
		offered = true;
	}
	if (offered && (!socket->served_itself || socket->served_others))
		return NULL;
	users = &socket->users[side];
	begun = history_begun(users, boot_ns);
	return begun ? users->periods[begun - 1].holder : NULL;
}
