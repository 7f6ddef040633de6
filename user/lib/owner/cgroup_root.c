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
#define CGROUP_NAMESPACE	"/proc/thread-self/ns/cgroup"
#define DIRECTORY		(O_RDONLY | O_DIRECTORY | O_CLOEXEC)

/* -ENOENT unless the mount shows the root of our cgroup namespace. */
static int open_if_root(const char *process, const struct mounts *mount)
{
	char path[PATH_MAX];
	struct statx status;
	int fd;

	if (strcmp(mount->root, "/") != 0)
		return -ENOENT;
	snprintf(path, sizeof(path), "%s/root%s", process, mount->point);
	fd = open(path, DIRECTORY);
	if (fd < 0)
		return -errno;
	/* Another mount may cover it. */
	if (!statx(fd, "", AT_EMPTY_PATH, STATX_MNT_ID, &status) && status.stx_mnt_id == mount->id)
		return fd;
	close(fd);
	return -ENOENT;
}

static int open_among_mounts_of(const char *process)
{
	struct mounts mount = { 0 };
	int fd = -ENOENT;

	while (mounts_next(&mount, process, "cgroup2")) {
		const int opened = fd < 0 ? open_if_root(process, &mount) : -ENOENT;

		if (opened != -ENOENT)
			fd = opened;
	}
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

/* "ip netns exec" hides /sys/fs/cgroup. */
static int open_hidden(struct ipring_error *error)
{
	int fd = open_among_mounts_of("/proc/1");
	struct stat namespace;

	if (fd >= 0)
		return fd;
	if (stat(CGROUP_NAMESPACE, &namespace))
		return fail_system(error, -errno, CANNOT_TELL CGROUP_NAMESPACE);
	/* In the initial namespace, a new mount would reset host options such as nsdelegate. */
	if (namespace.st_ino == INITIAL_NAMESPACE_INODE)
		return fail(error, -ENOENT, CANNOT_TELL "cgroup2 is not mounted");
	fd = open_own_mount();
	if (fd == -EPERM)
		return fail(error, fd,
			    CANNOT_TELL "cgroup2 is not mounted for this cgroup namespace, "
					"and mounting it needs CAP_SYS_ADMIN");
	return fd < 0 ? fail_system(error, fd, CANNOT_TELL "cannot mount cgroup2") : fd;
}

int cgroup_root_open(struct ipring_error *error)
{
	const int visible = open_among_mounts_of("/proc/thread-self");
	const int fd = visible < 0 ? open_hidden(error) : visible;

	if (fd < 0 && visible != -ENOENT)
		return fail_system(error, visible, CANNOT_TELL "cannot open the root of cgroup2");
	return fd;
}
