// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "owner_table.h"

#include <limits.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "owner_copy.h"

#define ENTRIES_MAX	  (1u << OWNER_BITS)
#define SWEEP_ENTRIES_MIN 1024
#define HOSTNAME_SIZE	  (HOST_NAME_MAX + 1)

int owner_table_init(struct owner_table *owners, size_t memory)
{
	/* An owner's node in the tree and malloc()'s overhead take less than the owner. */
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
	order = order ?: compare_numbers(!a->owner.container, !b->owner.container);
	order = order ?: strcmp(a->owner.container ?: "", b->owner.container ?: "");
	/* A container that changes its hostname stays one group, and keeps the first. */
	if (order || a->kind != IPRING_GROUP_PROCESS)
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

static struct owner_entry *find(const struct owner_table *owners, const struct owner_entry *wanted)
{
	struct owner_entry **found = tfind(wanted, &owners->tree, compare_entries);

	return found ? *found : NULL;
}

/* Leaves spare bytes at its end. Returns NULL if there is no room. */
static struct owner_entry *add(struct owner_table *owners, const struct owner_entry *wanted,
			       size_t spare)
{
	size_t size = sizeof(*wanted) + owner_keys_size(&wanted->owner) + spare;
	struct owner_entry *entry;

	if (owners->count == ENTRIES_MAX - 1 || owners->size + size > owners->size_max)
		return NULL;
	entry = copy_entry(wanted, size);
	if (!entry || !tsearch(entry, &owners->tree, compare_entries)) {
		free(entry);
		return NULL;
	}
	while (owners->entries[owners->first_unused])
		owners->first_unused++;
	entry->number = owners->first_unused;
	owners->entries[entry->number] = entry;
	owners->end = MAX(owners->end, entry->number + 1);
	owners->count++;
	owners->size += size;
	return entry;
}

/* Returns its number, or 0 if there is no room. */
static uint32_t find_or_add_group(struct owner_table *owners, const struct ipring_owner *member,
				  enum ipring_group kind)
{
	const unsigned int keys = group_spec(kind)->owner_keys;
	struct owner_entry wanted = {
		.kind = kind,
		.owner = { .comm = keys & BY_COMM ? member->comm : "",
			   .uid = keys & BY_UID ? member->uid : IPRING_NO_UID,
			   .cgroup = keys & BY_CGROUP ? member->cgroup : "",
			   .container = keys & BY_CONTAINER ? member->container : NULL }
	};
	const bool has_container = wanted.owner.container;
	struct owner_entry *group;

	/* Only a cgroup tells that an owner is the host's. Without one, it may be in several. */
	if (keys == BY_CONTAINER && !has_container && !*member->cgroup)
		wanted.owner.container = "";
	group = find(owners, &wanted) ?: add(owners, &wanted, has_container ? HOSTNAME_SIZE : 0);
	if (!group)
		return 0;
	/* A container's first process may be older than its hostname. */
	if (has_container && !group->owner.hostname && member->hostname) {
		char *spare = (char *)group + group->size - HOSTNAME_SIZE;

		snprintf(spare, HOSTNAME_SIZE, "%s", member->hostname);
		group->owner.hostname = spare;
	}
	return group->number;
}

/* Returns its number, or 0 if there is no room for it and its groups. */
static uint32_t find_or_add_process(struct owner_table *owners, const struct ipring_owner *owner,
				    uint32_t without_pid)
{
	struct owner_entry wanted = { .kind = IPRING_GROUP_PROCESS, .owner = *owner };
	struct owner_entry *process = find(owners, &wanted);

	if (process)
		return process->number;
	for (int kind = 0; kind < NAMED_GROUPS; kind++) {
		if (!groups_by_owner(kind) || kind == IPRING_GROUP_PROCESS)
			continue;
		wanted.groups[kind] = without_pid ? owners->entries[without_pid]->groups[kind] :
						    find_or_add_group(owners, owner, kind);
		if (!wanted.groups[kind])
			return 0;
	}
	process = add(owners, &wanted, 0);
	if (!process)
		return 0;
	process->groups[IPRING_GROUP_PROCESS] = process->number;
	process->without_pid = without_pid ?: process->number;
	return process->number;
}

uint32_t owner_table_add(struct owner_table *owners, const struct ipring_owner *owner)
{
	struct ipring_owner without_pid = *owner;
	uint32_t number;

	without_pid.pid = 0;
	number = find_or_add_process(owners, &without_pid, 0);
	if (number && owner->pid)
		number = find_or_add_process(owners, owner, number);
	owners->cache[owner->slot % OWNER_TABLE_CACHE_SIZE] =
		(struct cached_serial){ owner->serial, number };
	return number;
}

size_t owner_table_kept_size(const struct owner_table *owners, uint32_t process)
{
	const struct owner_entry *entry = owners->entries[process];
	size_t size = owners->entries[entry->without_pid]->size;

	for (int kind = 0; kind < NAMED_GROUPS; kind++)
		if (entry->groups[kind])
			size += owners->entries[entry->groups[kind]]->size;
	return size;
}

bool owner_table_is_crowded(const struct owner_table *owners)
{
	return owners->count > ENTRIES_MAX / 2 || owners->size > owners->size_max / 2;
}

void owner_table_keep(struct owner_table *owners, const struct key *key)
{
	struct owner_entry *entry = owners->entries[key->owner];

	if (!entry || entry->kept)
		return;
	entry->kept = true;
	if (entry->kind != IPRING_GROUP_PROCESS)
		return;
	for (int kind = 0; kind < NAMED_GROUPS; kind++)
		if (entry->groups[kind])
			owners->entries[entry->groups[kind]]->kept = true;
	owners->entries[entry->without_pid]->kept = true;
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
