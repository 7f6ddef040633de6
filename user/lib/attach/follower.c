// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "follower.h"

#include <errno.h>
#include <linux/capability.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define STACK_SIZE (256 << 10)

int follower_open(struct follower *follower, const struct ipring_options *options,
		  const struct hooks_request *request, const struct boot_clock *clock, int wake_fd)
{
	struct watches *watches = &follower->watches;
	int err;

	follower->opener = getpid();
	follower->netns_end.fd = -1;
	follower->finish_fd = -1;
	follower->changes.wake_fd = wake_fd;
	watches->changes = &follower->changes;
	watches->clock = clock;
	err = host_enter(&watches->host, options->netns, &watches->error);
	if (!err)
		err = hooks_open(&watches->hooks, request, watches->host.netlink, watches->changes,
				 &watches->error);
	if (err)
		return err;

	/* Before the interfaces are listed, so that no change falls in between. */
	follower->news = netlink_subscribe(watches->hooks.outgoing == IPRING_HOOK_CLSACT);
	if (follower->news)
		follower->finish_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (follower->finish_fd >= 0 && options->netns)
		follower->netns_end = netns_watch(&watches->host.netns);
	if (follower->finish_fd < 0 || (options->netns && follower->netns_end.fd < 0))
		return fail_system(&watches->error, -errno, "cannot follow the interfaces");
	return watches_select(watches, options->interfaces);
}

int follower_attach(struct follower *follower)
{
	struct watches *watches = &follower->watches;
	const int *filter_fd = &watches->hooks.program->news_filter_fd;

	if (setsockopt(nl_socket_get_fd(follower->news), SOL_SOCKET, SO_ATTACH_BPF, filter_fd,
		       sizeof(*filter_fd)))
		return fail_system(&watches->error, -errno, "cannot follow the interfaces");
	return watches_attach(watches);
}

static bool attaches_later(const struct watches *watches)
{
	return selection_follows(&watches->selection) ||
	       watches->hooks.outgoing == IPRING_HOOK_CLSACT;
}

static int follow_until_finished(struct follower *follower)
{
	struct watches *watches = &follower->watches;
	struct netns *netns = &watches->host.netns;
	enum { NEWS, FINISH, NETNS_END };
	struct pollfd fds[] = { [NEWS] = { nl_socket_get_fd(follower->news), POLLIN, 0 },
				[FINISH] = { follower->finish_fd, POLLIN, 0 },
				[NETNS_END] = follower->netns_end };
	int err = attaches_later(watches) ? netns_enter(netns, &watches->error) : 0;
	bool releasing = false;

	netns_stay(netns);
	while (!err && !fds[FINISH].revents) {
		atomic_store(&follower->busy, false);
		if (!poll(fds, ARRAY_SIZE(fds), releasing ? 0 : -1)) {
			releasing = watches_release_one(watches);
			continue;
		}
		atomic_store(&follower->busy, true);
		err = watches_read_news(watches, follower->news);
		releasing = true;
		if (!err && fds[NETNS_END].revents && netns_abandoned(netns, fds[NETNS_END].fd))
			err = fail(&watches->error, -ENODEV, "network namespace %s is gone",
				   netns->path);
	}
	return err;
}

static void *follow(void *ctx)
{
	struct follower *follower = ctx;
	int err = follow_until_finished(follower);

	if (err)
		changes_post(&follower->changes,
			     &(struct change){ .kind = CHANGE_FAILED, .err = err },
			     follower->watches.error.message);
	atomic_store(&follower->finished, true);
	eventfd_write(follower->changes.wake_fd, 1);
	return NULL;
}

int follower_start(struct follower *follower)
{
	pthread_attr_t attributes;
	sigset_t all, callers;
	int err;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	/* The application's signals must reach its own threads. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &callers);
	err = -pthread_create(&follower->thread, &attributes, follow, follower);
	pthread_sigmask(SIG_SETMASK, &callers, NULL);
	pthread_attr_destroy(&attributes);
	if (err)
		return fail_system(&follower->watches.error, err,
				   "cannot start a thread to follow the interfaces");
	follower->starter = getpid();
	return 0;
}

bool follower_finish(struct follower *follower)
{
	struct pollfd news = { nl_socket_get_fd(follower->news), POLLIN, 0 };
	/* In this order: the thread is busy from before it takes news until it has acted on them.
	 */
	bool idle = !poll(&news, 1, 0) && !atomic_load(&follower->busy);

	eventfd_write(follower->finish_fd, 1);
	return idle || follower->starter != getpid() || atomic_load(&follower->finished);
}

uint64_t follower_capabilities(const struct follower *follower)
{
	const struct watches *watches = &follower->watches;
	uint64_t needed = 0;

	if (attaches_later(watches) || watches->hooks.incoming == IPRING_HOOK_XDP_GENERIC)
		needed |= 1ULL << CAP_NET_ADMIN;
	/* Before Linux 5.19, every BPF call can be closed to the unprivileged. */
	if (selection_follows(&watches->selection) &&
	    watches->hooks.incoming != watches->hooks.outgoing)
		needed |= 1ULL << CAP_BPF;
	if (attaches_later(watches) && !netns_is_current(&watches->host.netns))
		needed |= 1ULL << CAP_SYS_ADMIN;
	return needed;
}

bool follower_is_forked(const struct follower *follower)
{
	return getpid() != follower->opener;
}

void follower_close(struct follower *follower)
{
	bool forked = follower_is_forked(follower);

	if (!follower->opener)
		return;
	if (follower->starter == getpid()) {
		eventfd_write(follower->finish_fd, 1);
		pthread_join(follower->thread, NULL);
	}
	nl_socket_free(follower->news);
	close_fd(follower->finish_fd);
	close_fd(follower->netns_end.fd);
	watches_close(&follower->watches, forked);
	for (struct change *change = changes_take(&follower->changes), *next; change;
	     change = next) {
		next = change->next;
		free(change);
	}
}
