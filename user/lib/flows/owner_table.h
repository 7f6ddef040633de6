/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The owners that rows refer to, by a small number, in bounded memory. */
#include "flow_fields.h"
#include "key.h"

#define OWNER_TABLE_CACHE_SIZE (1u << 16)
#define OWNER_TABLE_SIZE_MAX   ((size_t)64 << 20) /* of its owners */
#define OWNER_TABLE_FIXED_SIZE (OWNER_TABLE_CACHE_SIZE * sizeof(struct cached_serial))

/* A process's groups are owners too, with only the keys that they go by. */
struct owner_entry {
	struct ipring_owner owner;
	enum ipring_group kind;
	uint32_t number;
	/* These two are a process's. Either may be its own number. */
	uint32_t groups[NAMED_GROUPS]; /* 0 for those that are not of owners */
	uint32_t without_pid;
	uint32_t size;
	bool kept;
	char text[];
};

struct owner_table {
	struct owner_entry **entries; /* by number; 0 is nobody's */
	void *tree;		      /* of the same, for tsearch() */
	uint32_t count, end;	      /* no number from end on is in use */
	uint32_t first_unused;	      /* no number before it is */
	uint32_t sweep_at;
	size_t size, size_max;
	struct cached_serial {
		uint64_t serial;
		uint32_t number;
	} *cache;
};

/* owner_table_free() is due even if this fails, and accepts zeros. */
int owner_table_init(struct owner_table *owners, size_t memory);
void owner_table_free(struct owner_table *owners);

/* The second half of owner_table_number(). */
uint32_t owner_table_add(struct owner_table *owners, const struct ipring_owner *owner);

/* The same for the same fields, whatever the serial. 0 if there is no room. */
static always_inline uint32_t owner_table_number(struct owner_table *owners,
						 const struct ipring_owner *owner)
{
	const struct cached_serial *cached = &owners->cache[owner->slot % OWNER_TABLE_CACHE_SIZE];

	return likely(cached->serial == owner->serial) ? cached->number :
							 owner_table_add(owners, owner);
}

/* NULL if the key has no owner. */
static inline const struct owner_entry *owner_entry_of(const struct owner_table *owners,
						       const struct key *key)
{
	return key->owner ? owners->entries[key->owner] : NULL;
}

/* The most room that keeping this process takes, with its groups. */
size_t owner_table_kept_size(const struct owner_table *owners, uint32_t process);

/* More than half of its room is taken. */
bool owner_table_is_crowded(const struct owner_table *owners);

static inline bool owner_table_needs_sweep(const struct owner_table *owners)
{
	return owners->count >= owners->sweep_at || owner_table_is_crowded(owners);
}

/* A sweep forgets every owner that has not been kept since the last one. */
void owner_table_keep(struct owner_table *owners, const struct key *key);
void owner_table_sweep(struct owner_table *owners);
