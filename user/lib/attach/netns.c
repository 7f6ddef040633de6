// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "attach.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "error.h"

#define CURRENT "/proc/thread-self/ns/net"

static bool is_at(const struct netns *netns, const char *path)
{
	struct stat ours, theirs;

	return !fstat(netns->fd, &ours) && !stat(path, &theirs) && ours.st_dev == theirs.st_dev &&
	       ours.st_ino == theirs.st_ino;
}

static bool is_number(const char *name)
{
	return *name && !name[strspn(name, "0123456789")];
}

/* NULL if memory is short. A name from ip-netns(8) comes before a process with that number. */
static char *path_of(const char *name)
{
	char *path;

	if (asprintf(&path, "%s%s", strchr(name, '/') ? "" : "/run/netns/", name) < 0)
		return NULL;
	if (!is_number(name) || !access(path, F_OK) || errno != ENOENT)
		return path;
	free(path);
	return asprintf(&path, "/proc/%s/ns/net", name) < 0 ? NULL : path;
}

static int open_by_name(struct netns *netns, const char *name, struct ipring_error *error)
{
	*netns = (struct netns){ .path = name ? path_of(name) : NULL, .fd = -1, .return_fd = -1 };
	if (name && !netns->path)
		return fail(error, -ENOMEM, "out of memory");
	netns->fd = open(netns->path ?: CURRENT, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (netns->fd >= 0 || !name)
		return 0;
	if (errno == ENOENT && is_number(name))
		return fail(error, -ENOENT, "there is no network namespace or process %.64s", name);
	return fail(error, -errno, "cannot open network namespace %s: %s", netns->path,
		    strerror(errno));
}

int netns_open(struct netns *netns, const char *name, struct ipring_error *error)
{
	int err = open_by_name(netns, name, error) ?: netns_enter(netns, error);

	if (err)
		return err;
	netns->netlink = netlink_open(NETLINK_ROUTE);
	return netns->netlink ? 0 : fail_system(error, -errno, "cannot open a netlink socket");
}

int netns_list_devices(const struct netns *netns, struct device **devices,
		       struct ipring_error *error)
{
	int count = devices_list(netns->netlink, devices);

	return count < 0 ? fail_system(error, count, "cannot list the interfaces") : count;
}

void netns_close(struct netns *netns)
{
	nl_socket_free(netns->netlink);
	netns_leave(netns);
	close_fd(netns->fd);
	free(netns->path);
}

bool netns_is_current(const struct netns *netns)
{
	return netns->fd < 0 || is_at(netns, CURRENT);
}

int netns_enter(struct netns *netns, struct ipring_error *error)
{
	int err;

	if (netns_is_current(netns))
		return 0;
	netns->return_fd = open(CURRENT, O_RDONLY | O_CLOEXEC);
	if (netns->return_fd >= 0 && !setns(netns->fd, CLONE_NEWNET))
		return 0;
	err = -errno;
	netns_stay(netns);
	if (err == -EINVAL)
		return fail(error, -ENOENT, "%s is not a network namespace", netns->path);
	if (err == -EPERM)
		return fail(error, err, "entering a network namespace needs sudo or CAP_SYS_ADMIN");
	return fail_system(error, err, "cannot enter the network namespace");
}

void netns_leave(struct netns *netns)
{
	if (netns->return_fd >= 0)
		setns(netns->return_fd, CLONE_NEWNET);
	netns_stay(netns);
}

void netns_stay(struct netns *netns)
{
	close_fd(netns->return_fd);
	netns->return_fd = -1;
}

/* The PID of a path such as /proc/PID/ns/net, or 0. */
static long owner_pid(const struct netns *netns)
{
	static const char proc[] = "/proc/";

	if (strncmp(netns->path, proc, strlen(proc)) != 0)
		return 0;
	return strtol(netns->path + strlen(proc), NULL, 10);
}

struct pollfd netns_end_event(const struct netns *netns)
{
	long pid = owner_pid(netns);

	if (pid > 0)
		return (struct pollfd){ (int)syscall(SYS_pidfd_open, pid, 0), POLLIN, 0 };
	return (struct pollfd){ open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC), POLLPRI, 0 };
}

bool netns_abandoned(const struct netns *netns, int event_fd)
{
	if (owner_pid(netns) > 0)
		return poll(&(struct pollfd){ .fd = event_fd, .events = POLLIN }, 1, 0) > 0;
	errno = 0;
	/* Having given up its privileges, a process may no longer be allowed to look. */
	return !is_at(netns, netns->path) && errno != EACCES && errno != EPERM;
}
