// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "owner.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <search.h>
#include <stdlib.h>

#include "cgroups.h"
#include "error.h"
#include "owner_copy.h"

#define COMM_MAX_LEN 15	       /* the kernel keeps no more of a name */
#define PID_LIMIT    (1 << 22) /* the kernel's PID_MAX_LIMIT */

static int choose_comm(struct owner_choice *choice, const char *comm, struct ipring_error *error)
{
	if (!*comm)
		return fail(error, -EINVAL, "the process's name is empty");
	choice->comm = strndup(comm, COMM_MAX_LEN);
	return choice->comm ? 0 : fail(error, -ENOMEM, "out of memory");
}

static int choose_container(struct owner_choice *choice, const char *given,
			    struct ipring_error *error)
{
	/* kubectl shows an id as containerd://ID. */
	const char *scheme_end = strstr(given, "://");
	char *id = choice->container = strdup(scheme_end ? scheme_end + strlen("://") : given);

	if (!id)
		return fail(error, -ENOMEM, "out of memory");
	for (char *at = id; *at; at++)
		*at = tolower((unsigned char)*at);
	if (!*id || id[strspn(id, CONTAINER_ID_DIGITS)] || strlen(id) > CONTAINER_ID_LEN)
		return fail(error, -EINVAL,
			    "'%s' is not a container's id: give up to %d hexadecimal digits, as "
			    "'docker ps' shows them",
			    given, CONTAINER_ID_LEN);
	return 0;
}

int owner_choice_init(struct owner_choice *choice, const struct ipring_options *options,
		      struct ipring_error *error)
{
	int err = 0;

	*choice = (struct owner_choice){
		.pid = options->pid,
		.any = options->pid || options->comm || options->cgroup || options->container,
	};
	if (options->pid > PID_LIMIT)
		return fail(error, -EINVAL, "no process has the pid %" PRIu64 ": the limit is %d",
			    options->pid, PID_LIMIT);
	if (options->comm)
		err = choose_comm(choice, options->comm, error);
	if (!err && options->cgroup)
		err = cgroup_choice_parse(options->cgroup, &choice->cgroup, error);
	if (!err && options->container)
		err = choose_container(choice, options->container, error);
	return err;
}

void owner_choice_free(struct owner_choice *choice)
{
	free(choice->comm);
	free(choice->cgroup);
	free(choice->container);
	free(choice->free_slots);
}

static bool meets(const struct owner_choice *choice, const struct ipring_owner *owner)
{
	if (choice->pid && choice->pid != owner->pid)
		return false;
	if (choice->comm && strncmp(choice->comm, owner->comm, COMM_MAX_LEN) != 0)
		return false;
	if (choice->cgroup && !cgroup_choice_covers(choice->cgroup, owner->cgroup))
		return false;
	if (!choice->container)
		return true;
	return owner->container &&
	       !strncmp(choice->container, owner->container, strlen(choice->container));
}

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

struct owner *owner_new(struct owner_choice *choice, uint32_t pid, uint32_t uid, const char *comm,
			const char *cgroup)
{
	struct ipring_owner keys = { .pid = pid, .uid = uid, .comm = comm, .cgroup = cgroup };
	const char *id = container_id_in(cgroup);
	char container[CONTAINER_ID_LEN + 1] = "";

	if (id)
		keys.container = memcpy(container, id, CONTAINER_ID_LEN);
	return allocate(choice, &keys, meets(choice, &keys));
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
