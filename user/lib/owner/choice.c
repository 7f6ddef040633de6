// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "choice.h"

#include <errno.h>
#include <inttypes.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>

#include "cgroups.h"
#include "children.h"
#include "container_id.h"
#include "error.h"
#include "macros.h"

#define COMM_MAX_LEN 15 /* the kernel keeps no more of a name */

/* A number that is too large comes out as UINT64_MAX. */
static bool parse_number(const char *text, uint64_t *number)
{
	*number = strtoull(text, NULL, 10);
	return *text && !text[strspn(text, "0123456789")];
}

static int choose_pid(struct chosen_value *value, const char *given, struct ipring_error *error)
{
	uint64_t pid;

	if (!parse_number(given, &pid) || !pid)
		return fail(error, -EINVAL, "the pid must be a number above 0, not '%s'", given);
	if (pid > PID_LIMIT)
		return fail(error, -EINVAL, "no process has the pid %s: the limit is %d", given,
			    PID_LIMIT);
	value->number = pid;
	return 0;
}

static int choose_uid(struct chosen_value *value, const char *given, struct ipring_error *error)
{
	struct passwd entry, *user = NULL;
	char strings[16 << 10];
	uint64_t uid;

	if (!parse_number(given, &uid)) {
		getpwnam_r(given, &entry, strings, sizeof(strings), &user);
		if (!user)
			return fail(error, -EINVAL,
				    "this host knows no user '%s': give the uid as a number",
				    given);
		uid = user->pw_uid;
	}
	if (uid >= IPRING_NO_UID)
		return fail(error, -EINVAL, "no user has the uid %s: the limit is %" PRIu32, given,
			    IPRING_NO_UID - 1);
	value->number = uid;
	return 0;
}

static int choose_comm(struct chosen_value *value, const char *given, struct ipring_error *error)
{
	if (!*given)
		return fail(error, -EINVAL, "the process's name is empty");
	value->text = strndup(given, COMM_MAX_LEN);
	return value->text ? 0 : fail(error, -ENOMEM, "out of memory");
}

static int choose_container(struct chosen_value *value, const char *given,
			    struct ipring_error *error)
{
	/* kubectl shows an id as containerd://ID. */
	const char *scheme_end = strstr(given, "://");

	value->text = strdup(scheme_end ? scheme_end + strlen("://") : given);
	if (!value->text)
		return fail(error, -ENOMEM, "out of memory");
	if (!*value->text || strlen(value->text) > CONTAINER_ID_LEN)
		return fail(error, -EINVAL,
			    "'%s' is not a container's id, name or host name, which have 1 to %d "
			    "bytes",
			    given, CONTAINER_ID_LEN);
	return 0;
}

static int add(struct owner_choice *choice, struct ipring_choice given, struct ipring_error *error)
{
	struct chosen_value *value =
		reallocarray(choice->values, choice->count + 1, sizeof(*value));

	if (!value)
		return fail(error, -ENOMEM, "out of memory");
	choice->values = value;
	choice->any = true;
	value += choice->count++;
	*value = (struct chosen_value){ .key = given.key };
	if (!given.value)
		return fail(error, -EINVAL, "a choice of owner has no value");
	switch (given.key) {
	case IPRING_CHOOSE_PID:
		return choose_pid(value, given.value, error);
	case IPRING_CHOOSE_UID:
		return choose_uid(value, given.value, error);
	case IPRING_CHOOSE_COMM:
		return choose_comm(value, given.value, error);
	case IPRING_CHOOSE_CGROUP:
		return cgroup_choice_parse(given.value, &value->text, error);
	case IPRING_CHOOSE_CONTAINER:
		return choose_container(value, given.value, error);
	default:
		return fail(error, -EINVAL, "unknown key %u in a choice of owner", given.key);
	}
}

static int check_children(const struct owner_choice *choice, const struct ipring_options *options,
			  struct ipring_error *error)
{
	if (options->file)
		return fail(error, -EINVAL,
			    "a file does not tell whose child a process is: choose children while "
			    "capturing, or choose by cgroup");
	for (size_t i = 0; i < choice->count; i++)
		if (choice->values[i].key == IPRING_CHOOSE_PID)
			return 0;
	return fail(error, -EINVAL, "children need the pid of their ancestor");
}

int owner_choice_init(struct owner_choice *choice, const struct ipring_options *options,
		      struct ipring_error *error)
{
	char pid[sizeof("18446744073709551615")];
	const struct ipring_choice single[] = {
		{ IPRING_CHOOSE_PID, options->pid ? pid : NULL },
		{ IPRING_CHOOSE_COMM, options->comm },
		{ IPRING_CHOOSE_CGROUP, options->cgroup },
		{ IPRING_CHOOSE_CONTAINER, options->container },
	};
	int err = 0;

	*choice = (struct owner_choice){ 0 };
	snprintf(pid, sizeof(pid), "%" PRIu64, options->pid);
	for (size_t i = 0; !err && i < ARRAY_SIZE(single); i++)
		if (single[i].value)
			err = add(choice, single[i], error);
	for (size_t i = 0; !err && i < options->choice_count; i++)
		err = add(choice, options->choices[i], error);
	if (!err && options->flags & IPRING_CHILDREN)
		err = check_children(choice, options, error);
	return err;
}

void owner_choice_free(struct owner_choice *choice)
{
	for (size_t i = 0; i < choice->count; i++)
		free(choice->values[i].text);
	free(choice->values);
	children_close(choice->children);
	free(choice->free_slots);
}

static bool is_in_container(const struct ipring_owner *owner, const char *wanted)
{
	if (owner->hostname && !strcmp(owner->hostname, wanted))
		return true;
	return owner->container && container_is_called(owner->container, wanted);
}

static bool has_value(const struct owner_choice *choice, const struct chosen_value *value,
		      const struct ipring_owner *owner)
{
	switch (value->key) {
	case IPRING_CHOOSE_PID:
		return value->number == owner->pid ||
		       children_include(choice->children, owner->pid);
	case IPRING_CHOOSE_UID:
		return value->number == owner->uid;
	case IPRING_CHOOSE_COMM:
		return !strncmp(value->text, owner->comm, COMM_MAX_LEN);
	case IPRING_CHOOSE_CGROUP:
		return cgroup_choice_covers(value->text, owner->cgroup);
	default:
		return is_in_container(owner, value->text);
	}
}

bool owner_choice_takes(const struct owner_choice *choice, const struct ipring_owner *owner)
{
	unsigned int asked = 0, met = 0;

	for (size_t i = 0; i < choice->count; i++) {
		asked |= 1U << choice->values[i].key;
		if (has_value(choice, &choice->values[i], owner))
			met |= 1U << choice->values[i].key;
	}
	return met == asked;
}
