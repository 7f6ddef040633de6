// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "owners.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/epoll.h>

#include "cgroups.h"
#include "join.h"
#include "nat.h"
#include "prefetch.h"
#include "socket_events.h"

/* A socket and a flow, with malloc()'s overhead and a part of a process. */
#define CONNECTION_SIZE (sizeof(struct socket) + sizeof(struct tuple_entry) + 128)

#define SWEEPS_APART_NS (60 * NS_PER_SEC)

struct owners {
	struct ipring *capture;
	const struct boot_clock *clock;
	struct socket_events events;
	struct nat nat;
	uint64_t delivered_ns, swept_ns;
	bool reported_loss, reported_limit;
	struct join join;
};

static int follow_nat(struct owners *owners, size_t size)
{
	struct ipring *capture = owners->capture;
	int err = nat_open(&owners->nat, &owners->join.nat, owners->events.home, size);

	if (err)
		return fail_system(&capture->error, err, CANNOT_TELL "cannot follow NAT");
	if (!owners->nat.reader)
		return 0;
	return capture_watch(capture, owners->nat.ring_fd, EPOLLIN | EPOLLET, 0);
}

/*
 * A wrong pid or cgroup would look like a silent one. It is no error, since a service's cgroup is
 * there only while the service runs. Signal 0 only asks.
 */
static void check_choice(struct ipring *capture, int root_fd)
{
	for (size_t i = 0; i < capture->choice.count; i++) {
		const struct chosen_value *value = &capture->choice.values[i];
		const pid_t pid = (pid_t)value->number;

		if (value->key == IPRING_CHOOSE_PID && tgkill(pid, pid, 0) && errno == ESRCH)
			capture_notice(capture, "no process has the pid %d now", pid);
		if (value->key == IPRING_CHOOSE_CGROUP && *value->text &&
		    faccessat(root_fd, value->text + 1, F_OK, 0) && errno == ENOENT)
			capture_notice(capture, "there is no cgroup %s now", value->text);
	}
}

static int attach_hooks(struct owners *owners, int owner_changes_fd)
{
	struct ipring *capture = owners->capture;
	int root_fd = cgroup_root_open(&capture->error), err;

	if (root_fd < 0)
		return root_fd;
	err = socket_events_open(&owners->events, root_fd, owner_changes_fd, &capture->error);
	if (!err)
		check_choice(capture, root_fd);
	close_fd(root_fd);
	return err;
}

static int start(struct owners *owners, int owner_changes_fd)
{
	struct ipring *capture = owners->capture;
	const size_t room = capture->memory.parts[MEMORY_OWNERS].share - OWNERS_FIXED_SIZE;
	int err = join_init(&owners->join, &capture->choice,
			    memory_fit(room - room / 8, CONNECTION_SIZE, SOCKETS_MAX));

	if (err)
		return fail_system(&capture->error, err, "cannot get random numbers");
	err = attach_hooks(owners, owner_changes_fd);
	if (err)
		return err;
	owners->join.flags = capture->flags;
	owners->join.home = owners->events.home;
	owners->join.tuples.dedup = owners->events.dedup;
	err = socket_events_scan(&owners->events);
	if (err)
		return fail_system(&capture->error, err,
				   CANNOT_TELL "cannot list the open sockets");
	return capture_watch(capture, owners->events.ring_fd, EPOLLIN | EPOLLET, 0) ?:
		       follow_nat(owners, room / 8);
}

int owners_open(struct owners **opened, struct ipring *capture, const struct boot_clock *clock,
		int owner_changes_fd, bool watches_loopback)
{
	struct owners *owners = calloc(1, sizeof(*owners));
	int err;

	*opened = owners;
	if (!owners)
		return fail(&capture->error, -ENOMEM, "out of memory");
	owners->capture = capture;
	owners->clock = clock;
	owners->events = (struct socket_events){ .visit = join_add_event,
						 .ctx = &owners->join,
						 .watches_loopback = watches_loopback };
	err = start(owners, owner_changes_fd);
	/* A host may lack owners for many reasons, which callers know by one code. */
	return !err || err == -EPERM || err == -ENOMEM ? err : -EOPNOTSUPP;
}

void owners_close(struct owners *owners)
{
	if (!owners)
		return;
	join_free(&owners->join);
	nat_close(&owners->nat);
	socket_events_close(&owners->events);
	free(owners);
}

static void report_loss(struct owners *owners)
{
	if (!owners->reported_loss)
		capture_notice(owners->capture, "connections came and went faster than they could "
						"be followed, so some packets have no owner");
	owners->reported_loss = true;
}

/* After lost events: empties the join and the dedup cache, and scans the open sockets again. */
static int start_over(struct owners *owners)
{
	struct dedup_cache *dedup = owners->events.dedup;

	tuples_clear(&owners->join.tuples);
	sockets_clear(&owners->join.sockets);
	dedup->lost_ns = 0;
	/* Processes first, or a new user event could name a process whose event is suppressed. */
	memset(dedup->processes, 0, sizeof(dedup->processes));
	memset(dedup->users, 0, sizeof(dedup->users));
	memset(dedup->connected, 0, sizeof(dedup->connected));
	memset(dedup->flows, 0, sizeof(dedup->flows));
	owners->join.sure_from_ns = clock_now(owners->clock);
	owners->join.sure_until_ns = UINT64_MAX;
	report_loss(owners);
	return socket_events_scan(&owners->events);
}

/* Frees the sockets that have closed unseen, before they take the room of new ones. */
static int sweep(struct owners *owners, uint64_t now_ns)
{
	struct sockets *sockets = &owners->join.sockets;
	int err;

	if (sockets->count < sockets->count_max / 4 * 3 ||
	    now_ns < owners->swept_ns + SWEEPS_APART_NS)
		return 0;
	owners->swept_ns = now_ns;
	sockets_begin_sweep(sockets);
	err = socket_events_scan(&owners->events);
	if (err)
		return err;
	sockets_end_sweep(sockets, now_ns);
	/* The scan misses a socket that is being passed, so its users must be told again. */
	memset(owners->events.dedup->users, 0, sizeof(owners->events.dedup->users));
	return 0;
}

static int read_socket_events(struct owners *owners, uint64_t now_ns)
{
	int err = socket_events_read(&owners->events, now_ns) ?: sweep(owners, now_ns);

	/* Only once the packets from before the loss have been delivered. */
	if (!err && owners->join.sure_until_ns <= owners->delivered_ns)
		err = start_over(owners);
	if (owners->events.dedup->lost_ns)
		owners->join.sure_until_ns = owners->events.dedup->lost_ns;
	return err;
}

int owners_catch_up(struct owners *owners, uint64_t delivered_ns)
{
	const uint64_t now_ns = clock_now(owners->clock);
	int err;

	owners->delivered_ns = delivered_ns;
	join_advance(&owners->join, delivered_ns);
	/* In this order, since the join asks whether NAT hides a new flow. */
	err = nat_read(&owners->nat, now_ns, delivered_ns) ?: read_socket_events(owners, now_ns);
	if (err)
		return fail_system(&owners->capture->error, err, "cannot follow sockets");
	if (unlikely(owners->join.nat.lost_until_ns))
		report_loss(owners);
	if (unlikely(owners->join.sockets.overflowed) && !owners->reported_limit) {
		capture_notice(owners->capture, "sockets beyond the first %u have no owner",
			       owners->join.sockets.count_max);
		owners->reported_limit = true;
	}
	return owners->join.sure_until_ns != UINT64_MAX;
}

void owners_expect(struct owners *owners, const uint8_t *next, const uint8_t *end)
{
	prefetch_tuples(&owners->join.tuples, next, end);
}

void owners_attribute_packet(struct owners *owners, struct ipring_packet *packet)
{
	join_packet(&owners->join, packet, packet->time_ns - owners->clock->wall_offset);
}

void owners_attribute_sum(struct owners *owners, struct ipring_sum *sum)
{
	join_sum(&owners->join, sum, sum->time_ns - owners->clock->wall_offset);
}

void owners_attribute_discarded(struct owners *owners, struct ipring_packet *packet,
				const struct discard *discard)
{
	const struct socket *socket;
	const struct owner *owner;

	owners_attribute_packet(owners, packet);
	if (packet->owner || !discard->cookie || owners->join.sure_until_ns != UINT64_MAX)
		return;
	socket = sockets_find(&owners->join.sockets, discard->socket, discard->cookie);
	owner = socket ? socket_owner(socket, false) : NULL;
	if (!owner)
		return;
	packet->owner = &owner->shown;
	packet->from_owner = packet->direction == IPRING_OUT;
	/* The top bit keeps it apart from the serials of tuples. */
	packet->connection = discard->cookie | 1ULL << 63;
}
