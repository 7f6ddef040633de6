// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "attach.h"

#include <errno.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "thread.h"

#define EVENT_BUFFER (4 << 20)

/* Subscribes to the events of devices and, where our filters can be deleted, of tc. */
static int subscribe(struct link_monitor *monitor)
{
	int tc = monitor->links.hooks.outgoing == IPRING_HOOK_CLSACT ? RTNLGRP_TC : 0;

	monitor->events = netlink_open(NETLINK_ROUTE);
	if (!monitor->events)
		return -errno;
	if (nl_socket_add_memberships(monitor->events, RTNLGRP_LINK, tc, 0) ||
	    nl_socket_set_nonblocking(monitor->events))
		return -EIO;
	netlink_enlarge(monitor->events, EVENT_BUFFER);
	monitor->finish_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	return monitor->finish_fd < 0 ? -errno : 0;
}

int link_monitor_open(struct link_monitor *monitor, const struct ipring_options *options,
		      const struct hooks_request *request, const struct boot_clock *clock,
		      int wake_fd)
{
	struct link_table *links = &monitor->links;
	int err;

	monitor->opener = getpid();
	monitor->netns_end.fd = -1;
	monitor->finish_fd = -1;
	monitor->changes.wake_fd = wake_fd;
	links->changes = &monitor->changes;
	links->clock = clock;
	err = netns_open(&links->netns, options->netns, &links->error);
	if (!err)
		err = hooks_open(&links->hooks, request, links->netns.netlink, links->changes,
				 &links->error);
	if (err)
		return err;

	/* Before the interfaces are listed, so that no change falls in between. */
	err = subscribe(monitor);
	if (!err && options->netns) {
		monitor->netns_end = netns_end_event(&links->netns);
		err = monitor->netns_end.fd < 0 ? -errno : 0;
	}
	if (err)
		return fail_system(&links->error, err, "cannot follow the interfaces");
	return link_table_select(links, options->interfaces);
}

int link_monitor_attach(struct link_monitor *monitor)
{
	struct link_table *links = &monitor->links;
	const int *filter_fd = &links->hooks.program->link_filter_fd;

	if (setsockopt(nl_socket_get_fd(monitor->events), SOL_SOCKET, SO_ATTACH_BPF, filter_fd,
		       sizeof(*filter_fd)))
		return fail_system(&links->error, -errno, "cannot follow the interfaces");
	return link_table_attach(links);
}

static bool attaches_later(const struct link_table *links)
{
	return selection_follows(&links->selection) || links->hooks.outgoing == IPRING_HOOK_CLSACT;
}

static int run_until_finished(struct link_monitor *monitor)
{
	struct link_table *links = &monitor->links;
	struct netns *netns = &links->netns;
	enum { EVENTS, FINISH, NETNS_END };
	struct pollfd fds[] = { [EVENTS] = { nl_socket_get_fd(monitor->events), POLLIN, 0 },
				[FINISH] = { monitor->finish_fd, POLLIN, 0 },
				[NETNS_END] = monitor->netns_end };
	int err = attaches_later(links) ? netns_enter(netns, &links->error) : 0;
	bool releasing = false;

	netns_stay(netns);
	while (!err && !fds[FINISH].revents) {
		atomic_store(&monitor->busy, false);
		if (!poll(fds, ARRAY_SIZE(fds), releasing ? 0 : -1)) {
			releasing = link_table_release_one(links);
			continue;
		}
		atomic_store(&monitor->busy, true);
		err = link_table_read_events(links, monitor->events);
		releasing = true;
		if (!err && fds[NETNS_END].revents && netns_abandoned(netns, fds[NETNS_END].fd))
			err = fail(&links->error, -ENODEV, "network namespace %s is gone",
				   netns->path);
	}
	return err;
}

static void *run(void *ctx)
{
	struct link_monitor *monitor = ctx;
	int err = run_until_finished(monitor);

	if (err)
		changes_post(&monitor->changes,
			     &(struct change){ .kind = CHANGE_FAILED, .err = err },
			     monitor->links.error.message);
	atomic_store(&monitor->finished, true);
	eventfd_write(monitor->changes.wake_fd, 1);
	return NULL;
}

int link_monitor_start(struct link_monitor *monitor)
{
	int err = thread_start(&monitor->thread, run, monitor);

	if (err)
		return fail_system(&monitor->links.error, err,
				   "cannot start a thread to follow the interfaces");
	monitor->starter = getpid();
	return 0;
}

bool link_monitor_finish(struct link_monitor *monitor)
{
	struct pollfd events = { nl_socket_get_fd(monitor->events), POLLIN, 0 };
	/* In this order: the thread is busy from before it reads an event until it has acted. */
	bool idle = !poll(&events, 1, 0) && !atomic_load(&monitor->busy);

	eventfd_write(monitor->finish_fd, 1);
	return idle || monitor->starter != getpid() || atomic_load(&monitor->finished);
}

uint64_t link_monitor_capabilities(const struct link_monitor *monitor)
{
	const struct link_table *links = &monitor->links;
	uint64_t needed = 0;

	if (attaches_later(links) || links->hooks.incoming == IPRING_HOOK_XDP_GENERIC)
		needed |= 1ULL << CAP_NET_ADMIN;
	/* Before Linux 5.19, every BPF call can be closed to the unprivileged. */
	if (selection_follows(&links->selection) && links->hooks.incoming != links->hooks.outgoing)
		needed |= 1ULL << CAP_BPF;
	if (attaches_later(links) && !netns_is_current(&links->netns))
		needed |= 1ULL << CAP_SYS_ADMIN;
	return needed;
}

bool link_monitor_is_forked(const struct link_monitor *monitor)
{
	return getpid() != monitor->opener;
}

void link_monitor_close(struct link_monitor *monitor)
{
	bool forked = link_monitor_is_forked(monitor);

	if (!monitor->opener)
		return;
	if (monitor->starter == getpid()) {
		eventfd_write(monitor->finish_fd, 1);
		pthread_join(monitor->thread, NULL);
	}
	nl_socket_free(monitor->events);
	close_fd(monitor->finish_fd);
	close_fd(monitor->netns_end.fd);
	link_table_close(&monitor->links, forked);
	for (struct change *change = changes_take(&monitor->changes), *next; change;
	     change = next) {
		next = change->next;
		free(change);
	}
}
