/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Cgroups: their root, the one that a user has chosen, and the container in a path. */
#include "container_id.h"
#include "ipring.h"

/* cgroup_choice.c: a cgroup as a user names it, turned into the path that owners have. */

/* The caller frees *path, which is "" for the root and otherwise "/one/two". */
int cgroup_choice_parse(const char *given, char **path, struct ipring_error *error);

/* Whether cgroup is the one at path, or lies beneath it. */
bool cgroup_choice_covers(const char *path, const char *cgroup);

/* cgroup_root.c */

/*
 * Returns a descriptor of the directory in the cgroup2 hierarchy that is the root of the calling
 * thread's cgroup namespace, and never of one above it.
 */
int cgroup_root_open(struct ipring_error *error);

/*
 * container.c: the ids that Docker, containerd, CRI-O and Podman put in the path of a container's
 * cgroup, and the names that LXC, Incus and systemd-nspawn put there.
 */

/* Copies the innermost container's id or name to room, and returns that. NULL if there is none. */
const char *container_in(const char *cgroup, char room[CONTAINER_ID_LEN + 1]);

/* Whether text is the container's name, or the start of its id. */
bool container_is_called(const char *container, const char *text);
