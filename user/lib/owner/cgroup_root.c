// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "cgroups.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/mount.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "error.h"
#include "mounts.h"

#define INITIAL_NAMESPACE_INODE 0xeffffffb /* the kernel's PROC_CGROUP_INIT_INO */
#define DIRECTORY		(O_RDONLY | O_DIRECTORY | O_CLOEXEC)

/* -1 unless the mount shows the root of our cgroup namespace. */
static int open_if_root(const char *process, const struct mounts *mount)
{
	char path[PATH_MAX];
	struct statx status;
	int fd;

	if (strcmp(mount->root, "/") != 0)
		return -1;
	snprintf(path, sizeof(path), "%s/root%s", process, mount->point);
	fd = open(path, DIRECTORY);
	/* Another mount may cover it. */
	if (fd >= 0 && !statx(fd, "", AT_EMPTY_PATH, STATX_MNT_ID, &status) &&
	    status.stx_mnt_id == mount->id)
		return fd;
	close_fd(fd);
	return -1;
}

static int open_among_mounts_of(const char *process)
{
	struct mounts mount = { 0 };
	int fd = -1;

	while (mounts_next(&mount, process, "cgroup2"))
		if (fd < 0)
			fd = open_if_root(process, &mount);
	return fd;
}

/* The mount is in nobody's tree, and goes with the descriptor. */
static int open_own_mount(void)
{
	int context = (int)syscall(SYS_fsopen, "cgroup2", FSOPEN_CLOEXEC);
	int mount = -1, fd = -1;

	if (context >= 0 && !syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0))
		mount = (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);
	if (mount >= 0)
		fd = openat(mount, ".", DIRECTORY);
	if (fd < 0)
		fd = -errno;
	close_fd(mount);
	close_fd(context);
	return fd;
}

int cgroup_root_open(struct ipring_error *error)
{
	int fd = open_among_mounts_of("/proc/thread-self");
	struct stat namespace;

	/* "ip netns exec" hides /sys/fs/cgroup. */
	if (fd < 0)
		fd = open_among_mounts_of("/proc/1");
	if (fd >= 0)
		return fd;
	/* In the initial namespace, a new mount would reset host options such as nsdelegate. */
	if (stat("/proc/thread-self/ns/cgroup", &namespace) ||
	    namespace.st_ino == INITIAL_NAMESPACE_INODE)
		return fail(error, -ENOENT, CANNOT_TELL "cgroup2 is not mounted");
	fd = open_own_mount();
	if (fd == -EPERM)
		return fail(error, fd,
			    CANNOT_TELL "cgroup2 is not mounted for this cgroup namespace, "
					"and mounting it needs CAP_SYS_ADMIN");
	return fd < 0 ? fail_system(error, fd, CANNOT_TELL "cannot mount cgroup2") : fd;
}
