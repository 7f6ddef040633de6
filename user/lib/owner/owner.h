/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* One process as packets show it, or what several have in common. */
#include "ipring.h"

struct owner {
	struct ipring_owner shown;
	struct owner_choice *choice; /* which gets the slot back */
	unsigned int references;
	bool chosen;	/* by the capture's choice of owner, or because there is none */
	bool is_shared; /* made by owner_shared() */
	char text[];
};

/* What options.pid, comm, cgroup and container ask for. */
struct owner_choice {
	char *comm, *cgroup, *container;
	uint64_t pid;
	void *shared;	      /* a tsearch() tree of the owners that owner_shared() has made */
	uint32_t *free_slots; /* of owners: a stack, with room for every slot */
	uint32_t free_count, slot_count;
	bool any; /* of the four is set */
};

/* Fails with -EINVAL for a choice that no owner can meet. owner_choice_free() is due even then. */
int owner_choice_init(struct owner_choice *choice, const struct ipring_options *options,
		      struct ipring_error *error);
void owner_choice_free(struct owner_choice *choice);

/*
 * Has one reference, a new serial, a free slot, and the container that the cgroup names. NULL
 * without memory. Release it before owner_choice_free().
 */
struct owner *owner_new(struct owner_choice *choice, uint32_t pid, uint32_t uid, const char *comm,
			const char *cgroup);

/*
 * A new reference to an owner with just the keys that both have, which may be none. It is chosen if
 * either is. Equal results are one owner: first itself, if that loses nothing. NULL without memory.
 */
struct owner *owner_shared(struct owner *first, struct owner *second);

/* The owner that a packet or a sum points into. Accepts NULL. */
static inline struct owner *owner_behind(const struct ipring_owner *shown)
{
	return (struct owner *)shown;
}

static inline struct owner *owner_hold(struct owner *owner)
{
	if (owner)
		owner->references++;
	return owner;
}

/* Accepts NULL. */
void owner_release(struct owner *owner);
