/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Steps the calling thread into the network namespace that is watched, and back. */
#include <poll.h>
#include <stdbool.h>

#include "devices.h"
#include "ipring.h"

struct netns {
	char *path; /* NULL for the caller's own namespace */
	int fd;
	struct nl_sock *netlink; /* rtnetlink, opened inside it */
	int return_fd;		 /* while inside: the namespace that the thread came from */
};

/*
 * name is one from ip-netns(8), a process id, a path, or NULL for the current namespace.
 * Leaves the thread inside the namespace. netns_close() is due even if this fails.
 */
int netns_open(struct netns *netns, const char *name, struct ipring_error *error);
void netns_close(struct netns *netns);

/* Sets *devices to an array to free(), and returns its length. */
int netns_list_devices(const struct netns *netns, struct device **devices,
		       struct ipring_error *error);

bool netns_is_current(const struct netns *netns);

/* Needs no privilege if the thread is there already. */
int netns_enter(struct netns *netns, struct ipring_error *error);
void netns_leave(struct netns *netns);
/* Forgets the way back, so that netns_leave() does nothing. */
void netns_stay(struct netns *netns);

/*
 * Our descriptor keeps a namespace and its interfaces alive after its process has exited or its
 * name is deleted, so no netlink event tells of its end. Returns a descriptor that has an event
 * when netns_abandoned() may have changed.
 */
struct pollfd netns_end_event(const struct netns *netns);
bool netns_abandoned(const struct netns *netns, int event_fd);
