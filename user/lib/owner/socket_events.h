/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Loads and attaches the hooks on sockets, and reads their events. */
#include "ipring.h"
#include "owners/event.h"

/* Returns 0 to go on, or a negative errno. */
typedef int (*socket_event_visitor)(void *ctx, const struct socket_event *event);

/* Starts zeroed, with visit, ctx and watches_loopback set. */
struct socket_events {
	socket_event_visitor visit;
	void *ctx;
	bool watches_loopback;
	struct dedup_cache *dedup;
	uint32_t home; /* the watched network namespace, as in an event */
	int ring_fd;

	struct owners_bpf *skeleton;
	struct ring_buffer *reader;
	uint64_t until_ns;
};

/* Call in the watched network namespace. Call socket_events_close() even if this fails. */
int socket_events_open(struct socket_events *events, int cgroup_fd, int owner_changes_fd,
		       struct ipring_error *error);
void socket_events_close(struct socket_events *events);

/* Passes the waiting events to visit, up to the first that is later than until_ns. */
int socket_events_read(struct socket_events *events, uint64_t until_ns);

/* Passes to visit the events for the sockets that are open now. */
int socket_events_scan(struct socket_events *events);
