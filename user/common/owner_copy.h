/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* A copy of an owner with its strings, in one piece, for whoever keeps it after the handler. */
#include <ipring.h>

#include "text_copy.h"

static inline size_t owner_keys_size(const struct ipring_owner *owner)
{
	return text_copy_size(owner->comm) + text_copy_size(owner->cgroup) +
	       text_copy_size(owner->container) + text_copy_size(owner->hostname);
}

/* Copies the owner's strings to room, which has owner_keys_size(), and points it at them. */
static inline void owner_move_keys(struct ipring_owner *owner, char *room)
{
	owner->comm = text_copy(&room, owner->comm);
	owner->cgroup = text_copy(&room, owner->cgroup);
	owner->container = text_copy(&room, owner->container);
	owner->hostname = text_copy(&room, owner->hostname);
}

static inline size_t owner_copy_size(const struct ipring_owner *owner)
{
	return sizeof(*owner) + owner_keys_size(owner);
}

static inline const struct ipring_owner *owner_copy(void *room, const struct ipring_owner *owner)
{
	struct ipring_owner *copy = room;

	*copy = *owner;
	owner_move_keys(copy, (char *)(copy + 1));
	return copy;
}
