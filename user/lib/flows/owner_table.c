// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "owner_table.h"

#include <search.h>
#include <stdlib.h>
#include <sys/param.h>

#include "owner_copy.h"

#define ENTRIES_MAX	  (1u << OWNER_BITS)
#define SWEEP_ENTRIES_MIN 1024

int owner_table_init(struct owner_table *owners, size_t memory)
{
	/* A owner's node in the tree and malloc()'s overhead take less than the owner. */
	size_t size_max = MIN((memory - OWNER_TABLE_FIXED_SIZE) / 2, OWNER_TABLE_SIZE_MAX);

	*owners =
		(struct owner_table){ .entries = calloc(ENTRIES_MAX, sizeof(struct owner_entry *)),
				      .cache = calloc(OWNER_TABLE_CACHE_SIZE,
						      sizeof(*owners->cache)),
				      .first_unused = 1,
				      .size_max = size_max,
				      .sweep_at = SWEEP_ENTRIES_MIN };
	return owners->entries && owners->cache ? 0 : -ENOMEM;
}

void owner_table_free(struct owner_table *owners)
{
	tdestroy(owners->tree, free);
	free(owners->entries);
	free(owners->cache);
}

static int compare_numbers(uint32_t a, uint32_t b)
{
	return (a > b) - (a < b);
}

static int compare_entries(const void *left, const void *right)
{
	const struct owner_entry *a = left, *b = right;
	int order = compare_numbers(a->owner.pid, b->owner.pid);

	order = order ?: compare_numbers(a->kind, b->kind);
	order = order ?: compare_numbers(a->owner.uid, b->owner.uid);
	order = order ?: strcmp(a->owner.comm, b->owner.comm);
	order = order ?: strcmp(a->owner.cgroup, b->owner.cgroup);
	order = order ?: strcmp(a->owner.container ?: "", b->owner.container ?: "");
	/* A container that changes its hostname stays one group, and keeps the first. */
	if (order || a->kind != OWNER_PROCESS)
		return order;
	return strcmp(a->owner.hostname ?: "", b->owner.hostname ?: "");
}

static struct owner_entry *copy_entry(const struct owner_entry *wanted, size_t size)
{
	struct owner_entry *entry = malloc(size);

	if (!entry)
		return NULL;
	*entry = *wanted;
	entry->size = size;
	owner_move_keys(&entry->owner, entry->text);
	return entry;
}

/* Returns its number, or 0 if there is no room. */
static uint32_t find_or_add(struct owner_table *owners, const struct owner_entry *wanted)
{
	struct owner_entry **found = tfind(wanted, &owners->tree, compare_entries), *entry;
	size_t size = sizeof(*entry);

	if (found)
		return (*found)->number;
	size += owner_keys_size(&wanted->owner);
	if (owners->count == ENTRIES_MAX - 1 || owners->size + size > owners->size_max)
		return 0;
	entry = copy_entry(wanted, size);
	if (!entry || !tsearch(entry, &owners->tree, compare_entries)) {
		free(entry);
		return 0;
	}
	while (owners->entries[owners->first_unused])
		owners->first_unused++;
	entry->number = owners->first_unused;
	owners->entries[entry->number] = entry;
	owners->end = MAX(owners->end, entry->number + 1);
	owners->count++;
	owners->size += size;
	return entry->number;
}

uint32_t owner_table_add(struct owner_table *owners, const struct ipring_owner *owner)
{
	struct owner_entry process = { .kind = OWNER_PROCESS, .owner = *owner };
	struct owner_entry group = { .kind = OWNER_CONTAINER,
				     .owner = { .comm = "",
						.cgroup = "",
						.container = owner->container,
						.hostname = owner->container ? owner->hostname :
									       NULL } };
	uint32_t number = 0;

	process.container = find_or_add(owners, &group);
	group.kind = OWNER_PROGRAM;
	group.owner.comm = owner->comm;
	process.program = find_or_add(owners, &group);
	if (process.container && process.program)
		number = find_or_add(owners, &process);
	owners->cache[owner->slot % OWNER_TABLE_CACHE_SIZE] =
		(struct cached_serial){ owner->serial, number };
	return number;
}

bool owner_table_is_crowded(const struct owner_table *owners)
{
	return owners->count > ENTRIES_MAX / 2 || owners->size > owners->size_max / 2;
}

void owner_table_keep(struct owner_table *owners, const struct key *key)
{
	struct owner_entry *entry = owners->entries[key->owner];

	if (!entry)
		return;
	entry->kept = true;
	if (entry->kind == OWNER_PROCESS) {
		owners->entries[entry->program]->kept = true;
		owners->entries[entry->container]->kept = true;
	}
}

void owner_table_sweep(struct owner_table *owners)
{
	for (uint32_t number = 1; number < owners->end; number++) {
		struct owner_entry *entry = owners->entries[number];

		if (!entry)
			continue;
		if (entry->kept) {
			entry->kept = false;
			continue;
		}
		tdelete(entry, &owners->tree, compare_entries);
		owners->entries[number] = NULL;
		owners->count--;
		owners->size -= entry->size;
		free(entry);
	}
	memset(owners->cache, 0, OWNER_TABLE_CACHE_SIZE * sizeof(*owners->cache));
	owners->first_unused = 1;
	owners->sweep_at = 2 * owners->count + SWEEP_ENTRIES_MIN;
}
