// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "cgroups.h"

#include <stdbool.h>
#include <string.h>

#include "macros.h"

/* Podman's cgroupfs driver keeps pods here, under ids that look like those of containers. */
#define PODS_PARENT "/libpod_parent/"

static bool ends_with(const char *start, const char *end, const char *suffix)
{
	size_t len = strlen(suffix);

	return (size_t)(end - start) >= len && !memcmp(end - len, suffix, len);
}

/* "crio-conmon-" and "libpod-conmon-" are left out: conmon watches a container from outside. */
static bool introduces_container(const char *cgroup, const char *id)
{
	static const char *const prefixes[] = {
		"/docker-", "/cri-containerd-", "/nerdctl-", "/crio-", "/libpod-",
		"/libpod-payload-",
		/* A runtime on the cgroupfs driver takes systemd's "SLICE:PREFIX:ID" for a name. */
		":docker:", ":cri-containerd:", ":nerdctl:", ":crio:", ":libpod:"
	};

	if (ends_with(cgroup, id, "/"))
		return !ends_with(cgroup, id, PODS_PARENT);
	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		if (ends_with(cgroup, id, prefixes[i]))
			return true;
	return false;
}

/* The id in the component of the path that ends at end, or NULL. */
static const char *id_before(const char *cgroup, const char *end)
{
	const char *id;

	if (ends_with(cgroup, end, ".scope"))
		end -= strlen(".scope");
	if (end - cgroup < CONTAINER_ID_LEN)
		return NULL;
	id = end - CONTAINER_ID_LEN;
	if (strspn(id, CONTAINER_ID_DIGITS) != CONTAINER_ID_LEN)
		return NULL;
	return introduces_container(cgroup, id) ? id : NULL;
}

/* systemd writes a dash in a unit's name as \x2d. */
static const char *copy_name(char *room, const char *name, const char *end)
{
	size_t len = 0;

	for (; name < end && len < CONTAINER_ID_LEN; name++) {
		if (!strncmp(name, "\\x2d", 4)) {
			room[len++] = '-';
			name += 3;
		} else {
			room[len++] = *(strchr(CONTAINER_NAME_BYTES, *name) ?: "_");
		}
	}
	room[len] = '\0';
	return room;
}

/* The name in the component of the path that ends at end, or NULL. */
static const char *name_before(const char *cgroup, const char *end, char *room)
{
	/*
	 * nspawn's supervisor shares the unit, and a machine may be a virtual one. So only what
	 * lies in a unit's "payload" counts.
	 */
	static const struct name_form {
		const char *parent, *prefix, *suffix, *child;
	} forms[] = {
		{ "", "/lxc.payload.", "", "" },
		{ "/lxc.payload", "/", "", "" }, /* LXC 3 */
		{ "/lxc", "/", "", "" },	 /* Proxmox */
		{ "", "/systemd-nspawn@", ".service", "/payload" },
		{ "/machine.slice", "/machine-", ".scope", "/payload" },
		{ "/machine.slice", "/", ".scope", "/payload" },
	};
	const char *start = memrchr(cgroup, '/', end - cgroup);

	for (const struct name_form *form = forms; start && form < forms + ARRAY_SIZE(forms);
	     form++) {
		const size_t before = strlen(form->prefix), after = strlen(form->suffix);

		if ((size_t)(end - start) > before + after &&
		    !memcmp(start, form->prefix, before) && ends_with(start, end, form->suffix) &&
		    ends_with(cgroup, start, form->parent) &&
		    cgroup_choice_covers(form->child, end))
			return copy_name(room, start + before, end - after);
	}
	return NULL;
}

const char *container_in(const char *cgroup, char room[CONTAINER_ID_LEN + 1])
{
	const char *end = cgroup + strlen(cgroup), *found = NULL;

	for (; end && !found; end = memrchr(cgroup, '/', end - cgroup)) {
		const char *id = id_before(cgroup, end);

		found = id ? copy_name(room, id, id + CONTAINER_ID_LEN) :
			     name_before(cgroup, end, room);
	}
	return found;
}

bool container_is_called(const char *container, const char *text)
{
	if (is_container_id(container))
		return !strncasecmp(container, text, strlen(text));
	return !strcmp(container, text);
}
