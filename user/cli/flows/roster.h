/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The owners that rows refer to, by a small number, in bounded memory. */
#include "key.h"

#define ROSTER_CACHE_SIZE (1u << 16)
#define ROSTER_SIZE_MAX	  ((size_t)64 << 20) /* of its members */
/* Of a roster's memory: the cache, and the whole at its largest. */
#define ROSTER_FIXED_SIZE (ROSTER_CACHE_SIZE * sizeof(struct cached_serial))
#define ROSTER_FULL_SIZE  (ROSTER_FIXED_SIZE + 2 * ROSTER_SIZE_MAX)

/* A process's groups are owners too, with only the fields that their members share. */
enum owner_kind {
	OWNER_PROCESS,
	OWNER_PROGRAM,	 /* the processes of one name in one container */
	OWNER_CONTAINER, /* or the host, for all processes outside containers */
};

struct member {
	struct ipring_owner owner;
	enum owner_kind kind;
	uint32_t number;
	uint32_t program, container; /* a process's groups */
	uint32_t size;
	bool kept;
	char text[];
};

struct roster {
	struct member **members; /* by number; 0 is nobody's */
	void *tree;		 /* of the same, for tsearch() */
	uint32_t count, end;	 /* no number from end on is in use */
	uint32_t first_unused;	 /* no number before it is */
	uint32_t sweep_at;
	size_t size, size_max;
	struct cached_serial {
		uint64_t serial;
		uint32_t number;
	} * cache;
};

/* roster_free() is due even if this fails, and accepts zeros. */
int roster_init(struct roster *roster, size_t memory);
void roster_free(struct roster *roster);

/* The second half of roster_number(). */
uint32_t roster_meet(struct roster *roster, const struct ipring_owner *owner);

/* The same for the same fields, whatever the serial. 0 if there is no room. */
static always_inline uint32_t roster_number(struct roster *roster, const struct ipring_owner *owner)
{
	const struct cached_serial *cached = &roster->cache[owner->serial % ROSTER_CACHE_SIZE];

	return likely(cached->serial == owner->serial) ? cached->number :
							 roster_meet(roster, owner);
}

/* NULL if the key has no owner. */
static inline const struct member *member_of(const struct roster *roster, const struct key *key)
{
	return key->owner ? roster->members[key->owner] : NULL;
}

/* More than half of its room is taken. */
bool roster_is_crowded(const struct roster *roster);

static inline bool roster_needs_sweep(const struct roster *roster)
{
	return roster->count >= roster->sweep_at || roster_is_crowded(roster);
}

/* A sweep forgets every owner that has not been kept since the last one. */
void roster_keep(struct roster *roster, const struct key *key);
void roster_sweep(struct roster *roster);
