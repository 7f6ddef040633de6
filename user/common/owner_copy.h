/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* A copy of an owner with its strings, in one piece, for whoever keeps it after the handler. */
#include <ipring.h>
#include <string.h>

static inline size_t owner_copy_size(const struct ipring_owner *owner)
{
	size_t size = sizeof(*owner) + strlen(owner->comm) + 1 + strlen(owner->cgroup) + 1;

	return owner->container ? size + strlen(owner->container) + 1 : size;
}

static inline const struct ipring_owner *owner_copy(void *room, const struct ipring_owner *owner)
{
	struct ipring_owner *copy = room;
	char *to = (char *)(copy + 1);

	*copy = *owner;
	copy->comm = to;
	to = stpcpy(to, owner->comm) + 1;
	copy->cgroup = to;
	to = stpcpy(to, owner->cgroup) + 1;
	if (owner->container)
		copy->container = memcpy(to, owner->container, strlen(owner->container) + 1);
	return copy;
}
