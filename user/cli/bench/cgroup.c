// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "bench.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "mounts.h"
#include "run/messages.h"

#define REMOVAL_TIMEOUT_NS (10 * NS_PER_SEC)

static char directory[PATH_MAX];
static pid_t remover;
static int lifeline = -1; /* a pipe to the remover, which acts when it closes */

/* Within the cgroup namespace. */
static bool read_own_cgroup(char path[PATH_MAX])
{
	FILE *file = fopen("/proc/self/cgroup", "re");
	bool found = false;

	if (!file)
		return false;
	while (!found && fgets(path, PATH_MAX, file))
		found = !strncmp(path, "0::", 3);
	fclose(file);
	if (found) {
		memmove(path, path + 3, strlen(path + 3) + 1);
		path[strcspn(path, "\n")] = '\0';
	}
	return found;
}

static bool make_directory(void)
{
	struct mounts mount = { 0 };
	char own[PATH_MAX];
	bool made = false;

	if (!read_own_cgroup(own))
		return false;
	while (mounts_next(&mount, "/proc/self", "cgroup2"))
		if (!made && !strcmp(mount.root, "/"))
			made = snprintf(directory, sizeof(directory), "%s%s/ipring-bench.XXXXXX",
					mount.point, own) < (int)sizeof(directory) &&
			       mkdtemp(directory);
	return made;
}

/* Unlike a namespace, a cgroup outlasts its processes, and SIGKILL leaves no time to remove it. */
static _Noreturn void remove_when_closed(int fd)
{
	uint64_t deadline;

	setsid();
	while (read(fd, &(char){ 0 }, 1) < 0 && errno == EINTR)
		continue;
	deadline = monotonic_ns() + REMOVAL_TIMEOUT_NS;
	while (rmdir(directory) && errno == EBUSY && monotonic_ns() < deadline)
		sleep_ns(NS_PER_MS);
	_exit(EXIT_SUCCESS);
}

int bench_cgroup_create(void)
{
	int ends[2];

	if (remover > 0)
		return 0;
	if (!make_directory())
		return -EACCES;
	if (!pipe2(ends, O_CLOEXEC)) {
		remover = fork();
		close(ends[!remover]);
		if (!remover)
			remove_when_closed(ends[0]);
		lifeline = ends[1];
	}
	if (remover > 0)
		return 0;
	rmdir(directory);
	return -ECHILD;
}

static int move_to(const char *relative)
{
	char path[sizeof(directory) + 32];
	int fd, err = 0;

	snprintf(path, sizeof(path), "%s/%s/cgroup.procs", directory, relative);
	fd = open(path, O_WRONLY | O_CLOEXEC);
	if (fd < 0 || write(fd, "0", 1) < 0)
		err = errno_failure("cannot write %s: %m", path);
	if (fd >= 0)
		close(fd);
	return err;
}

int bench_cgroup_enter(void)
{
	return move_to(".");
}

int bench_cgroup_leave(void)
{
	return move_to("..");
}

void bench_cgroup_remove(void)
{
	if (remover <= 0)
		return;
	close(lifeline);
	waitpid(remover, NULL, 0);
}
