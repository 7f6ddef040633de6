// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "owner.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "cgroups.h"
#include "error.h"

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

struct owner *owner_new(struct owner_choice *choice, uint32_t pid, uint32_t uid, const char *comm,
			const char *cgroup)
{
	size_t comm_size = strlen(comm) + 1, cgroup_size = strlen(cgroup) + 1;
	const char *id = container_id_in(cgroup);
	size_t id_size = id ? CONTAINER_ID_LEN + 1 : 0;
	struct owner *owner;

	if (!choice->free_count && !add_free_slots(choice))
		return NULL;
	owner = calloc(1, sizeof(*owner) + comm_size + cgroup_size + id_size);
	if (!owner)
		return NULL;
	owner->shown = (struct ipring_owner){
		.serial = new_serial(),
		.comm = memcpy(owner->text, comm, comm_size),
		.cgroup = memcpy(owner->text + comm_size, cgroup, cgroup_size),
		.pid = pid,
		.uid = uid,
		.slot = choice->free_slots[--choice->free_count],
	};
	if (id)
		owner->shown.container =
			memcpy(owner->text + comm_size + cgroup_size, id, CONTAINER_ID_LEN);
	owner->choice = choice;
	owner->references = 1;
	owner->chosen = meets(choice, &owner->shown);
	return owner;
}

void owner_release(struct owner *owner)
{
	if (!owner || --owner->references)
		return;
	owner->choice->free_slots[owner->choice->free_count++] = owner->shown.slot;
	free(owner);
}
