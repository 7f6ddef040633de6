// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "owners.h"

#include <errno.h>
#include <fcntl.h>
#include <net/if_arp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/random.h>

#include "cgroup_root.h"
#include "decode/tunnel.h"
#include "join.h"
#include "lookup_key.h"
#include "socket_events.h"
#include "warm.h"

/*
 * The table of sums is flipped just before a round reads the clock, so a sum of the next round may
 * start this much before the time up to which packets were delivered.
 */
#define SUMS_LAG_NS (100 * NS_PER_MS)

/* A socket and a flow, with malloc()'s overhead and a part of a process. */
#define CONNECTION_SIZE (sizeof(struct socket) + sizeof(struct tuple_entry) + 128)

struct owners {
	struct ipring *capture;
	const struct boot_clock *clock;
	struct socket_events events;
	struct nat *nat;
	/* Packets outside this time get no owner, since a lost event may have been about them. */
	uint64_t sure_from_ns, sure_until_ns;
	uint64_t delivered_ns;
	bool had_conntrack_events, out_of_memory, reported_loss, reported_limit;
	struct fragments fragments;
	struct sockets sockets;
	struct tuples tuples;
};

static int take_event(void *ctx, const struct socket_event *event)
{
	struct owners *owners = ctx;
	bool taken = true;

	switch ((enum event_kind)event->kind) {
	case EVENT_PROCESS:
		taken = sockets_add_process(&owners->sockets, (const struct process_event *)event);
		break;
	case EVENT_USER:
		taken = sockets_add_user(&owners->sockets, (const struct user_event *)event,
					 owners->tuples.forget_ns);
		break;
	case EVENT_FLOW:
		taken = tuples_add_end(&owners->tuples, (const struct flow_event *)event);
		break;
	case EVENT_CLOSE:
		sockets_close(&owners->sockets, event);
		break;
	}
	return taken ? 0 : -ENOMEM;
}

static void take_conntrack_entry(void *ctx, const struct conntrack_entry *conntrack)
{
	struct owners *owners = ctx;

	owners->had_conntrack_events = true;
	/* Read the clock again, since events keep coming while the socket is read. */
	if (conntrack->ended)
		owners->tuples.conntrack_ns = clock_now(owners->clock);
	owners->out_of_memory |= !tuples_add_conntrack(&owners->tuples, conntrack);
}

static int follow_nat(struct owners *owners)
{
	struct ipring *capture = owners->capture;
	int err = nat_open(&owners->nat, take_conntrack_entry, owners, &capture->error);

	if (err)
		return err;
	if (nat_warning(owners->nat))
		capture_notice(capture, "%s", nat_warning(owners->nat));
	if (nat_fd(owners->nat) < 0)
		return 0;
	return capture_watch(capture, nat_fd(owners->nat), EPOLLIN | EPOLLONESHOT, 0);
}

/* A wrong pid would look like a silent process. Signal 0 only asks. */
static void check_chosen_pid(struct ipring *capture)
{
	const pid_t pid = (pid_t)capture->choice.pid;

	if (pid && tgkill(pid, pid, 0) && errno == ESRCH)
		capture_notice(capture, "no process has the pid %d now", pid);
}

/* Likewise. It is no error, since a service's cgroup is there only while the service runs. */
static void check_chosen_cgroup(struct ipring *capture)
{
	const char *path = capture->choice.cgroup;
	int root = path && *path ? cgroup_root_open(NULL) : -1;

	if (root >= 0 && faccessat(root, path + 1, F_OK, 0) && errno == ENOENT)
		capture_notice(capture, "there is no cgroup %s now", path);
	close_fd(root);
}

int owners_open(struct owners **opened, struct ipring *capture, const struct boot_clock *clock,
		int owner_changes_fd)
{
	struct owners *owners = calloc(1, sizeof(*owners));
	int err;

	*opened = owners;
	if (!owners)
		return fail(&capture->error, -ENOMEM, "out of memory");
	owners->capture = capture;
	owners->clock = clock;
	owners->sure_until_ns = UINT64_MAX;
	owners->events = (struct socket_events){ .visit = take_event, .ctx = owners };
	owners->sockets.choice = &capture->choice;
	owners->tuples.sockets = &owners->sockets;
	owners->tuples.count_max = owners->sockets.count_max =
		memory_fit(capture->memory.parts[MEMORY_OWNERS].share - OWNERS_FIXED_SIZE,
			   CONNECTION_SIZE, SOCKETS_MAX);
	if (getrandom(owners->tuples.seeds, sizeof(owners->tuples.seeds), 0) < 0)
		return fail_system(&capture->error, -errno, "cannot get random numbers");
	err = socket_events_open(&owners->events, owner_changes_fd, &capture->error);
	if (err)
		return err;
	check_chosen_pid(capture);
	check_chosen_cgroup(capture);
	owners->tuples.dedup = owners->events.dedup;
	err = socket_events_scan(&owners->events);
	if (err)
		return fail_system(&capture->error, err,
				   CANNOT_TELL "cannot list the open sockets");
	return capture_watch(capture, owners->events.ring_fd, EPOLLIN | EPOLLET, 0) ?:
		       follow_nat(owners);
}

void owners_close(struct owners *owners)
{
	if (!owners)
		return;
	tuples_clear(&owners->tuples, true);
	tuples_clear(&owners->tuples, false);
	sockets_clear(&owners->sockets);
	nat_close(owners->nat);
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

	tuples_clear(&owners->tuples, false);
	sockets_clear(&owners->sockets);
	dedup->lost_ns = 0;
	/* Processes first, or a new user event could name a process whose event is suppressed. */
	memset(dedup->processes, 0, sizeof(dedup->processes));
	memset(dedup->sockets, 0, sizeof(dedup->sockets));
	memset(dedup->flows, 0, sizeof(dedup->flows));
	owners->sure_from_ns = clock_now(owners->clock);
	owners->sure_until_ns = UINT64_MAX;
	report_loss(owners);
	return socket_events_scan(&owners->events);
}

static int read_socket_events(struct owners *owners, uint64_t now_ns)
{
	int err = socket_events_read(&owners->events, now_ns);

	/* Only once the packets from before the loss have been delivered. */
	if (!err && owners->sure_until_ns <= owners->delivered_ns)
		err = start_over(owners);
	if (owners->events.dedup->lost_ns)
		owners->sure_until_ns = owners->events.dedup->lost_ns;
	return err;
}

static int read_conntrack_events(struct owners *owners, uint64_t now_ns)
{
	int err;

	owners->tuples.conntrack_ns = now_ns;
	err = nat_read(owners->nat, take_conntrack_entry, owners);
	if (err == -ENOBUFS) {
		tuples_clear(&owners->tuples, true);
		owners->tuples.earlier_conntrack_ns = now_ns;
		report_loss(owners);
		err = nat_list(owners->nat, take_conntrack_entry, owners);
	}
	owners->tuples.earlier_conntrack_ns = now_ns;
	return owners->out_of_memory ? -ENOMEM : err;
}

int owners_catch_up(struct owners *owners, uint64_t delivered_ns)
{
	const uint64_t now_ns = clock_now(owners->clock);
	int err;

	owners->delivered_ns = delivered_ns;
	owners->tuples.now_ns = now_ns;
	owners->tuples.forget_ns = delivered_ns - MIN(delivered_ns, SUMS_LAG_NS);
	owners->had_conntrack_events = false;
	err = read_socket_events(owners, now_ns) ?: read_conntrack_events(owners, now_ns);
	if (err)
		return fail_system(&owners->capture->error, err, "cannot follow sockets");
	if (unlikely(owners->sockets.overflowed) && !owners->reported_limit) {
		capture_notice(owners->capture, "sockets beyond the first %u have no owner",
			       owners->sockets.count_max);
		owners->reported_limit = true;
	}
	return owners->had_conntrack_events || owners->sure_until_ns != UINT64_MAX;
}

void owners_sleep(struct owners *owners)
{
	if (nat_fd(owners->nat) >= 0)
		epoll_ctl(owners->capture->epoll_fd, EPOLL_CTL_MOD, nat_fd(owners->nat),
			  &(struct epoll_event){ .events = EPOLLIN | EPOLLONESHOT });
}

void owners_expect(struct owners *owners, const uint8_t *next, const uint8_t *end)
{
	warm_flows(&owners->tuples, next, end);
}

static inline struct ownership find(struct owners *owners, const struct lookup_key *key)
{
	if (unlikely(key->boot_ns < owners->sure_from_ns) ||
	    unlikely(key->boot_ns >= owners->sure_until_ns))
		return (struct ownership){ 0 };
	return join(&owners->tuples, key, owners->events.home);
}

/* An overlay's outer packet is the kernel's, and the innermost a process's. */
static struct ownership find_inside(struct owners *owners, const struct ipring_packet *packet,
				    struct lookup_key *key)
{
	struct ipring_packet inner[IPRING_TUNNEL_DEPTH_MAX];
	unsigned int count = decode_tunnels(packet, owners->capture->flags, inner);

	if (count && key_from_packet(key, &inner[count - 1], &owners->fragments))
		return find(owners, key);
	return (struct ownership){ 0 };
}

/* Loopback shows a packet only once, though it has a process at each end. */
static inline bool wants_peer(const struct owners *owners, const struct ipring_interface *iface)
{
	return unlikely(owners->capture->flags & IPRING_PEERS) && iface->type == ARPHRD_LOOPBACK;
}

static struct ownership find_peer(struct owners *owners, struct lookup_key key,
				  struct ownership found)
{
	struct ownership peer;

	if (!found.owner || key.quoted)
		return (struct ownership){ 0 };
	key.sides &= 1 << (found.from_owner ? RECEIVER : SENDER);
	peer = find(owners, &key);
	if (peer.owner && !owner_behind(peer.owner)->chosen)
		return (struct ownership){ 0 };
	return peer;
}

void owners_attribute_packet(struct owners *owners, struct ipring_packet *packet)
{
	struct ownership found = { 0 };
	struct lookup_key key;

	key.boot_ns = packet->time_ns - owners->clock->wall_offset;
	if (unlikely(owners->capture->flags & IPRING_TUNNELS))
		found = find_inside(owners, packet, &key);
	if (!found.owner && key_from_packet(&key, packet, &owners->fragments))
		found = find(owners, &key);
	packet->owner = found.owner;
	packet->connection = found.connection;
	packet->from_owner = found.from_owner != key.quoted;
	packet->peer = NULL;
	if (wants_peer(owners, packet->iface)) {
		found = find_peer(owners, key, found);
		packet->peer = found.owner;
		packet->peer_connection = found.connection;
	}
}

void owners_attribute_sum(struct owners *owners, struct ipring_sum *sum)
{
	struct lookup_key key = { .boot_ns = sum->time_ns - owners->clock->wall_offset };
	struct ownership found;

	key_from_sum(&key, sum);
	found = find(owners, &key);
	sum->owner = found.owner;
	sum->connection = found.connection;
	sum->from_owner = found.from_owner;
	if (wants_peer(owners, sum->iface)) {
		found = find_peer(owners, key, found);
		sum->peer = found.owner;
		sum->peer_connection = found.connection;
	}
}
