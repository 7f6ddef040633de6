/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The recent packets that the flight recorder holds, oldest first. It belongs to the reader. */
#include "dumper.h"
#include "entry.h"

/* Where the newest page has an interface, by its slot. */
struct noted_interface {
	uint64_t serial, page_number;
	const struct ipring_interface *copy;
};

#define NOTED_OWNERS 4096

/* The same for an owner, by its serial. */
struct noted_owner {
	uint64_t serial, page_number;
	const struct ipring_owner *copy;
};

struct window {
	char *cursor, *limit; /* in the newest page */
	uint64_t latest_ns;   /* of the newest page */
	uint64_t page_number;
	struct noted_interface *slots;
	uint32_t slot_count;
	struct noted_owner *owners; /* NOTED_OWNERS of them, or NULL until a packet has one */

	uint64_t span_ns;
	struct pool *pool;
	struct dumper *dumper;
	STAILQ_HEAD(, page) pages;
	struct page *newest; /* or NULL */
	size_t bytes;

	bool source_can_wait; /* for the dumper, as a file can, at no loss */
	bool is_wanted;	      /* by an incident, so nothing may be given up */
	/* The latest time of what memory had no room for, since the last hand-over. 0 if none. */
	uint64_t evicted_ns;
};

void window_init(struct window *window, uint64_t span_ns, struct dumper *dumper);
void window_free(struct window *window);

/*
 * All of these are silent. Live, adding waits for the disk only if all memory is owed to it. It
 * fails with -EMSGSIZE for a packet that is larger than the memory.
 */
int window_add_packet(struct window *window, const struct ipring_packet *packet,
		      enum entry_kind kind);
int window_add_drops(struct window *window, uint64_t time_ns, uint64_t count);

/* Gives all that is held to the dumper, and holds it no longer. */
int window_hand_over(struct window *window);
