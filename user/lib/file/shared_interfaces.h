/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * The interfaces of files that are merged. Those of one host, name and link type are one, as in the
 * files of a rotated series. Where a section has several such, its second is every section's
 * second.
 */
#include "ipring.h"

/* What a file tells of the host that captured it. */
struct host {
	uint64_t hash; /* 0 if nothing */
	bool named;    /* by ipring's own comment */
};

struct shared_interface {
	struct ipring_interface iface; /* owns its name */
	uint64_t dropped;
	uint64_t host; /* its hash, or 0 for the first that is named */
	uint32_t link_type;
	uint32_t ordinal; /* among the like ones of a section, from 0 */
	/* In the one of ordinal 0: the section that described it last, and how often. */
	uint64_t section;
	uint32_t times_described;
};

/* Begins zeroed. */
struct shared_interfaces {
	void *tree;
	struct shared_interface **by_slot;
	uint32_t count, capacity;
	uint64_t sections; /* numbers them, from 1 */
	uint64_t first_named_host;
};

/* Finds or adds the one that a section's own interface stands for. NULL if memory is short. */
struct shared_interface *shared_interfaces_meet(struct shared_interfaces *all, uint64_t section,
						const struct ipring_interface *own,
						uint32_t link_type, struct host host);
void shared_interfaces_free(struct shared_interfaces *all);
