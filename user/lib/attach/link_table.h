/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * The interfaces that are attached to, and what each netlink event means for them.
 * Nearly every call here waits for the kernel's network lock, so once a capture runs only the
 * monitor's thread makes them, from inside the network namespace.
 */
#include <sys/queue.h>

#include "hooks.h"
#include "live/clock.h"
#include "selection.h"

struct link_state {
	struct device latest;
	struct attachment attachment;
	uint64_t since_ns;
	uint64_t first_frames; /* its counters when it appeared */
	bool named;   /* by the user, so it stays under a new name and must be attached to */
	bool refused; /* it could not be attached to */
	bool may_have_missed; /* it appeared while capturing, and its counters are unchecked */
	bool check_filters;   /* its clsact filters may have been deleted */
	bool listed;	      /* in the kernel's list, during resynchronize() */
	bool gone;	      /* from the namespace or the selection */
	LIST_ENTRY(link_state) entry;
};

LIST_HEAD(link_list, link_state);

struct link_table {
	struct netns netns;
	struct hooks hooks;
	struct changes *changes;
	const struct boot_clock *clock;
	struct selection selection; /* its devices are those at the start */
	bool capturing;		    /* so an interface that appears may already carry traffic */
	struct link_list present;
	struct link_list gone;	   /* their hooks are not released yet */
	void *by_index;		   /* both lists, for tsearch() */
	struct ipring_error error; /* of whichever call failed */
};

/* Finds the named interfaces, once netns and hooks are open, and checks that they suit the hook. */
int link_table_select(struct link_table *links, const char *names);

/* A bit for each enum program_kind that the selection takes. */
unsigned int link_table_programs(const struct link_table *links);

int link_table_attach(struct link_table *links);

/* Acts on all the events that wait on the socket. */
int link_table_read_events(struct link_table *links, struct nl_sock *events);

/* Releases the hooks of one interface that has left. Returns false if there is none. */
bool link_table_release_one(struct link_table *links);

/* A forked child only closes its descriptors; otherwise the host is left as it was found. */
void link_table_close(struct link_table *links, bool forked);
