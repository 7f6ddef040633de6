/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Steps the calling thread into the network namespace that is watched, and back. */
#include <poll.h>
#include <stdbool.h>

#include "ipring.h"

struct netns {
	char *path; /* NULL for the caller's own namespace */
	int fd;
	int return_fd; /* while inside: the namespace that the thread came from */
};

/*
 * name is one from ip-netns(8), a process id, a path, or NULL for the current namespace.
 * netns_close() is due even if this fails.
 */
int netns_open(struct netns *netns, const char *name, struct ipring_error *error);
void netns_close(struct netns *netns);

bool netns_is_current(const struct netns *netns);

/* Needs no privilege if the thread is there already. */
int netns_enter(struct netns *netns, struct ipring_error *error);
void netns_leave(struct netns *netns);
void netns_stay(struct netns *netns);

/*
 * Our hold keeps a namespace and its interfaces alive after its owner has let go, so its end shows
 * only in its path. Returns a descriptor that has an event when netns_abandoned() may have changed.
 */
struct pollfd netns_end_event(const struct netns *netns);
bool netns_abandoned(const struct netns *netns, int event_fd);
