// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "owner.h"

#include <search.h>
#include <stdlib.h>
#include <sys/utsname.h>

#include "cgroups.h"
#include "error.h"
#include "owner_copy.h"

/* Grows the stack here, so that giving a slot back cannot fail. */
static bool add_free_slots(struct owner_choice *choice)
{
	const uint32_t count = 2 * choice->slot_count ?: 16;
	uint32_t *slots = reallocarray(choice->free_slots, count, sizeof(*slots));

	if (!slots)
		return false;
	for (uint32_t slot = count; slot > choice->slot_count;)
		slots[choice->free_count++] = --slot;
	choice->free_slots = slots;
	choice->slot_count = count;
	return true;
}

static struct owner *allocate(struct owner_choice *choice, const struct ipring_owner *keys,
			      bool chosen)
{
	struct owner *owner;

	if (!choice->free_count && !add_free_slots(choice))
		return NULL;
	owner = calloc(1, sizeof(*owner) + owner_keys_size(keys));
	if (!owner)
		return NULL;
	owner->shown = *keys;
	owner_move_keys(&owner->shown, owner->text);
	owner->shown.serial = new_serial();
	owner->shown.slot = choice->free_slots[--choice->free_count];
	owner->choice = choice;
	owner->references = 1;
	owner->chosen = chosen;
	return owner;
}

struct owner *owner_with_keys(struct owner_choice *choice, struct ipring_owner keys)
{
	char container[CONTAINER_ID_LEN + 1];

	if (*keys.cgroup)
		keys.container = container_in(keys.cgroup, container);
	return allocate(choice, &keys, owner_choice_takes(choice, &keys));
}

struct owner *owner_of_running(struct owner_choice *choice, struct ipring_owner keys)
{
	char container[CONTAINER_ID_LEN + 1];
	struct utsname host;

	if (!*keys.hostname || !container_in(keys.cgroup, container) ||
	    container_is_called(container, keys.hostname) ||
	    (!uname(&host) && !strcmp(host.nodename, keys.hostname)))
		keys.hostname = NULL;
	return owner_with_keys(choice, keys);
}

static int compare_text(const char *a, const char *b)
{
	return strcmp(a ?: "", b ?: "");
}

static int compare_owners(const void *first, const void *second)
{
	const struct owner *one = first, *other = second;
	const struct ipring_owner *a = &one->shown, *b = &other->shown;

	if (a->pid != b->pid)
		return a->pid < b->pid ? -1 : 1;
	if (a->uid != b->uid)
		return a->uid < b->uid ? -1 : 1;
	if (one->chosen != other->chosen)
		return one->chosen ? 1 : -1;
	return compare_text(a->comm, b->comm)			?:
		       compare_text(a->cgroup, b->cgroup)	?:
		       compare_text(a->container, b->container) ?:
		       compare_text(a->hostname, b->hostname);
}

static struct ipring_owner shared_keys(const struct ipring_owner *a, const struct ipring_owner *b)
{
	return (struct ipring_owner){
		.pid = a->pid == b->pid ? a->pid : 0,
		.uid = a->uid == b->uid ? a->uid : IPRING_NO_UID,
		.comm = compare_text(a->comm, b->comm) ? "" : a->comm,
		.cgroup = compare_text(a->cgroup, b->cgroup) ? "" : a->cgroup,
		.container = compare_text(a->container, b->container) ? NULL : a->container,
		.hostname = compare_text(a->hostname, b->hostname) ? NULL : a->hostname,
	};
}

struct owner *owner_shared(struct owner *first, struct owner *second)
{
	struct owner_choice *choice = first->choice;
	struct owner wanted, **known, *owner;

	if (first == second)
		return owner_hold(first);
	wanted.shown = shared_keys(&first->shown, &second->shown);
	wanted.chosen = first->chosen || second->chosen;
	if (!compare_owners(&wanted, first))
		return owner_hold(first);
	known = tfind(&wanted, &choice->shared, compare_owners);
	if (known)
		return owner_hold(*known);
	owner = allocate(choice, &wanted.shown, wanted.chosen);
	if (!owner || !tsearch(owner, &choice->shared, compare_owners)) {
		owner_release(owner);
		return NULL;
	}
	owner->is_shared = true;
	return owner;
}

void owner_release(struct owner *owner)
{
	if (!owner || --owner->references)
		return;
	if (owner->is_shared)
		tdelete(owner, &owner->choice->shared, compare_owners);
	owner->choice->free_slots[owner->choice->free_count++] = owner->shown.slot;
	free(owner);
}
