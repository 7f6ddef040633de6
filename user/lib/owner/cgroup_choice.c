// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "cgroups.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "error.h"
#include "mounts.h"

#define USUAL_MOUNT_POINT "/sys/fs/cgroup"

bool cgroup_choice_covers(const char *path, const char *cgroup)
{
	size_t len = strlen(path);

	return !strncmp(cgroup, path, len) && (!cgroup[len] || cgroup[len] == '/');
}

/* Joins two paths, without empty components and "." ones. NULL without memory. */
static char *join(const char *first, const char *second)
{
	char *path, *to;

	if (asprintf(&path, "/%s/%s", first, second) < 0)
		return NULL;
	to = path;
	for (const char *slash = path, *end; *slash; slash = end) {
		size_t len;

		end = strchrnul(slash + 1, '/');
		len = end - slash;
		if (len == 1 || (len == 2 && slash[1] == '.'))
			continue;
		memmove(to, slash, len);
		to += len;
	}
	*to = '\0';
	return path;
}

/* A directory under a mount of cgroup2 stands for its cgroup. NULL without memory. */
static char *without_mount_point(const char *path)
{
	struct mounts mount = { 0 };
	char *found = NULL;

	/* The last mount that fits lies on top of the others. */
	while (mounts_next(&mount, "/proc/self", "cgroup2")) {
		if (cgroup_choice_covers(mount.point, path)) {
			free(found);
			found = join(mount.root, path + strlen(mount.point));
		}
	}
	if (found)
		return found;
	/* A file may come from a host that mounts its cgroups otherwise. */
	if (cgroup_choice_covers(USUAL_MOUNT_POINT, path))
		path += strlen(USUAL_MOUNT_POINT);
	return strdup(path);
}

int cgroup_choice_parse(const char *given, char **path, struct ipring_error *error)
{
	char *tidy = join("", given);

	*path = tidy ? without_mount_point(tidy) : NULL;
	free(tidy);
	if (!*path)
		return fail(error, -ENOMEM, "out of memory");
	if (!*given)
		return fail(error, -EINVAL, "the cgroup's path is empty");
	if (cgroup_choice_covers("/..", *path))
		return fail(error, -EINVAL,
			    "the cgroup %s is reached from outside this cgroup namespace: give its "
			    "path as /proc/PID/cgroup shows it",
			    given);
	return 0;
}
