/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* One process as packets show it, or what several have in common. */
#include "choice.h"

struct owner {
	struct ipring_owner shown;
	struct owner_choice *choice; /* which gets the slot back */
	unsigned int references;
	bool chosen;	/* by the capture's choice of owner, or because there is none */
	bool is_shared; /* made by owner_shared() */
	char text[];
};

/*
 * Has one reference, a new serial, a free slot, and a copy of the keys. Its container is the one
 * that the cgroup names, if there is a cgroup. NULL without memory. Release it before
 * owner_choice_free().
 */
struct owner *owner_with_keys(struct owner_choice *choice, struct ipring_owner keys);

/* The same for a running process, which keeps its hostname only if that tells something. */
struct owner *owner_of_running(struct owner_choice *choice, struct ipring_owner keys);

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
