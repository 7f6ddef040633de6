/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* A copy of an owner with its strings, in one piece, for whoever keeps it after the handler. */
#include <ipring.h>
#include <string.h>

static inline size_t owner_key_size(const char *key)
{
	return key ? strlen(key) + 1 : 0;
}

static inline size_t owner_keys_size(const struct ipring_owner *owner)
{
	return owner_key_size(owner->comm) + owner_key_size(owner->cgroup) +
	       owner_key_size(owner->container) + owner_key_size(owner->hostname);
}

/* Copies the owner's strings to room, which has owner_keys_size(), and points it at them. */
static inline void owner_move_keys(struct ipring_owner *owner, char *room)
{
	const char **keys[] = { &owner->comm, &owner->cgroup, &owner->container, &owner->hostname };

	for (size_t i = 0; i < sizeof(keys) / sizeof(*keys); i++) {
		const size_t size = owner_key_size(*keys[i]);

		if (*keys[i])
			*keys[i] = memcpy(room, *keys[i], size);
		room += size;
	}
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
