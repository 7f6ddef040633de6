// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "roster.h"

#include <search.h>
#include <stdlib.h>
#include <sys/param.h>

#include "run/messages.h"

#define MEMBERS_MAX	  (1u << OWNER_BITS)
#define SWEEP_MEMBERS_MIN 1024

int roster_init(struct roster *roster, size_t memory)
{
	/* A member's node in the tree and malloc()'s overhead take less than the member. */
	size_t size_max = MIN((memory - ROSTER_FIXED_SIZE) / 2, ROSTER_SIZE_MAX);

	*roster = (struct roster){ .members = calloc(MEMBERS_MAX, sizeof(struct member *)),
				   .cache = calloc(ROSTER_CACHE_SIZE, sizeof(*roster->cache)),
				   .first_unused = 1,
				   .size_max = size_max,
				   .sweep_at = SWEEP_MEMBERS_MIN };
	return roster->members && roster->cache ? 0 : out_of_memory();
}

void roster_free(struct roster *roster)
{
	tdestroy(roster->tree, free);
	free(roster->members);
	free(roster->cache);
}

static int compare_numbers(uint32_t a, uint32_t b)
{
	return (a > b) - (a < b);
}

static int compare_members(const void *left, const void *right)
{
	const struct member *a = left, *b = right;
	int order = compare_numbers(a->owner.pid, b->owner.pid);

	order = order ?: compare_numbers(a->kind, b->kind);
	order = order ?: compare_numbers(a->owner.uid, b->owner.uid);
	order = order ?: strcmp(a->owner.comm, b->owner.comm);
	order = order ?: strcmp(a->owner.cgroup, b->owner.cgroup);
	return order ?: strcmp(a->owner.container ?: "", b->owner.container ?: "");
}

static struct member *copy_member(const struct member *wanted, size_t size)
{
	struct member *member = malloc(size);
	char *to;

	if (!member)
		return NULL;
	*member = *wanted;
	member->size = size;
	member->owner.comm = to = member->text;
	member->owner.cgroup = to = stpcpy(to, wanted->owner.comm) + 1;
	to = stpcpy(to, wanted->owner.cgroup) + 1;
	if (wanted->owner.container) {
		member->owner.container = to;
		stpcpy(to, wanted->owner.container);
	}
	return member;
}

/* Returns its number, or 0 if there is no room. */
static uint32_t find_or_add(struct roster *roster, const struct member *wanted)
{
	struct member **found = tfind(wanted, &roster->tree, compare_members), *member;
	const struct ipring_owner *owner = &wanted->owner;
	size_t size = sizeof(*member);

	if (found)
		return (*found)->number;
	size += strlen(owner->comm) + strlen(owner->cgroup) + strlen(owner->container ?: "") + 3;
	if (roster->count == MEMBERS_MAX - 1 || roster->size + size > roster->size_max)
		return 0;
	member = copy_member(wanted, size);
	if (!member || !tsearch(member, &roster->tree, compare_members)) {
		free(member);
		return 0;
	}
	while (roster->members[roster->first_unused])
		roster->first_unused++;
	member->number = roster->first_unused;
	roster->members[member->number] = member;
	roster->end = MAX(roster->end, member->number + 1);
	roster->count++;
	roster->size += size;
	return member->number;
}

uint32_t roster_meet(struct roster *roster, const struct ipring_owner *owner)
{
	struct member process = { .kind = OWNER_PROCESS, .owner = *owner };
	struct member group = { .kind = OWNER_CONTAINER,
				.owner = {
					.comm = "", .cgroup = "", .container = owner->container } };
	uint32_t number = 0;

	process.container = find_or_add(roster, &group);
	group.kind = OWNER_PROGRAM;
	group.owner.comm = owner->comm;
	process.program = find_or_add(roster, &group);
	if (process.container && process.program)
		number = find_or_add(roster, &process);
	roster->cache[owner->serial % ROSTER_CACHE_SIZE] =
		(struct cached_serial){ owner->serial, number };
	return number;
}

bool roster_is_crowded(const struct roster *roster)
{
	return roster->count > MEMBERS_MAX / 2 || roster->size > roster->size_max / 2;
}

void roster_keep(struct roster *roster, const struct key *key)
{
	struct member *member = roster->members[key->owner];

	if (!member)
		return;
	member->kept = true;
	if (member->kind == OWNER_PROCESS) {
		roster->members[member->program]->kept = true;
		roster->members[member->container]->kept = true;
	}
}

void roster_sweep(struct roster *roster)
{
	for (uint32_t number = 1; number < roster->end; number++) {
		struct member *member = roster->members[number];

		if (!member)
			continue;
		if (member->kept) {
			member->kept = false;
			continue;
		}
		tdelete(member, &roster->tree, compare_members);
		roster->members[number] = NULL;
		roster->count--;
		roster->size -= member->size;
		free(member);
	}
	memset(roster->cache, 0, ROSTER_CACHE_SIZE * sizeof(*roster->cache));
	roster->first_unused = 1;
	roster->sweep_at = 2 * roster->count + SWEEP_MEMBERS_MIN;
}
