/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * The interfaces that are attached to, and what each piece of the kernel's news means for them.
 * Nearly every call here waits for the kernel's network lock, so once a capture runs only the
 * follower's thread makes them, from inside the network namespace.
 */
#include <sys/queue.h>

#include "hooks.h"
#include "live/clock.h"
#include "selection.h"

#define WATCH_BUCKETS 1024

struct watch {
	struct device latest;
	struct attachment attachment;
	uint64_t since_ns;
	uint64_t first_frames; /* its counters when it appeared */
	bool named;	  /* by the user, so it stays under a new name and must be attached to */
	bool refused;	  /* it could not be attached to */
	bool unaccounted; /* frames may have crossed it unseen, and the user has not been told */
	bool unconfirmed; /* its clsact filters may be gone, or the interface itself */
	LIST_ENTRY(watch) entry;
};

LIST_HEAD(watch_list, watch);

struct watches {
	struct host host;
	struct hooks hooks;
	struct changes *changes;
	const struct boot_clock *clock;
	struct selection selection; /* its devices are those at the start */
	bool capturing;		    /* so an interface that appears may already carry traffic */
	unsigned int present_count;
	struct watch_list present[WATCH_BUCKETS];
	struct watch_list
		leaving; /* gone from the namespace, but their hooks are not released yet */
	struct ipring_error error; /* of whichever call failed */
};

/* Finds the named interfaces, once host and hooks are open, and checks that they can be watched. */
int watches_select(struct watches *watches, const char *names);

/* A bit for each enum program_kind that the selection takes. */
unsigned int watches_programs(const struct watches *watches);

int watches_attach(struct watches *watches);

/* Acts on all the news that wait on the socket. */
int watches_read_news(struct watches *watches, struct nl_sock *news);

/* Releases the hooks of one interface that has left. Returns false if there is none. */
bool watches_release_one(struct watches *watches);

/* A forked child only lets go of its copies; otherwise the host is left as it was found. */
void watches_close(struct watches *watches, bool forked);
