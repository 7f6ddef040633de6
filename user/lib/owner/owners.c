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
#include "clues.h"
#include "decode/tunnel.h"
#include "join.h"
#include "sighting.h"
#include "warm.h"

/* The banks are turned just before a round takes its time, so a later sum may begin before it. */
#define SUMS_LAG_NS (100 * NS_PER_MS)

/* A socket and a flow, with malloc()'s overhead and a part of a process. */
#define CONNECTION_SIZE (sizeof(struct socket) + sizeof(struct flow) + 128)

struct owners {
	struct ipring *capture;
	const struct boot_clock *clock;
	struct clues clues;
	struct nat *nat;
	/* Packets outside this time get no owner, since a lost clue may have been about them. */
	uint64_t sure_from_ns, sure_until_ns;
	uint64_t delivered_ns;
	bool had_news, out_of_memory, told_of_loss, told_of_limit;
	struct fragments fragments;
	struct sockets sockets;
	struct flows flows;
};

static int take_clue(void *ctx, const struct clue *clue)
{
	struct owners *owners = ctx;
	bool taken = true;

	switch ((enum clue_kind)clue->kind) {
	case CLUE_PROCESS:
		taken = sockets_add_process(&owners->sockets, (const struct process_clue *)clue);
		break;
	case CLUE_USER:
		taken = sockets_add_user(&owners->sockets, (const struct user_clue *)clue,
					 owners->flows.forget_ns);
		break;
	case CLUE_FLOW:
		taken = flows_add_end(&owners->flows, (const struct flow_clue *)clue);
		break;
	case CLUE_CLOSE:
		sockets_close(&owners->sockets, clue);
		break;
	}
	return taken ? 0 : -ENOMEM;
}

static void take_translation(void *ctx, const struct translation *translation)
{
	struct owners *owners = ctx;

	owners->had_news = true;
	/* Read now, since news may go on coming while the socket is read. */
	if (translation->ended)
		owners->flows.news_ns = clock_now(owners->clock);
	owners->out_of_memory |= !flows_translate(&owners->flows, translation);
}

static int follow_nat(struct owners *owners)
{
	struct ipring *capture = owners->capture;
	int err = nat_open(&owners->nat, take_translation, owners, &capture->error);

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
		int handovers_fd)
{
	struct owners *owners = calloc(1, sizeof(*owners));
	int err;

	*opened = owners;
	if (!owners)
		return fail(&capture->error, -ENOMEM, "out of memory");
	owners->capture = capture;
	owners->clock = clock;
	owners->sure_until_ns = UINT64_MAX;
	owners->clues = (struct clues){ .visit = take_clue, .ctx = owners };
	owners->sockets.choice = &capture->choice;
	owners->flows.sockets = &owners->sockets;
	owners->flows.count_max = owners->sockets.count_max =
		memory_fit(capture->memory.parts[MEMORY_OWNERS].share - OWNERS_FIXED_SIZE,
			   CONNECTION_SIZE, SOCKETS_MAX);
	if (getrandom(owners->flows.seeds, sizeof(owners->flows.seeds), 0) < 0)
		return fail_system(&capture->error, -errno, "cannot get random numbers");
	err = clues_open(&owners->clues, handovers_fd, &capture->error);
	if (err)
		return err;
	check_chosen_pid(capture);
	check_chosen_cgroup(capture);
	owners->flows.memos = owners->clues.memos;
	err = clues_scan(&owners->clues);
	if (err)
		return fail_system(&capture->error, err,
				   CANNOT_TELL "cannot list the open sockets");
	return capture_watch(capture, owners->clues.ring_fd, EPOLLIN | EPOLLET, 0) ?:
		       follow_nat(owners);
}

void owners_close(struct owners *owners)
{
	if (!owners)
		return;
	flows_clear(&owners->flows, true);
	flows_clear(&owners->flows, false);
	sockets_clear(&owners->sockets);
	nat_close(owners->nat);
	clues_close(&owners->clues);
	free(owners);
}

static void tell_of_loss(struct owners *owners)
{
	if (!owners->told_of_loss)
		capture_notice(owners->capture, "connections came and went faster than they could "
						"be followed, so some packets have no owner");
	owners->told_of_loss = true;
}

/* Forgets all about sockets, on both sides, and asks the kernel afresh. */
static int start_over(struct owners *owners)
{
	struct memos *memos = owners->clues.memos;

	flows_clear(&owners->flows, false);
	sockets_clear(&owners->sockets);
	memos->lost_ns = 0;
	/* Processes first: a socket's clue must not name one that is taken for told. */
	memset(memos->processes, 0, sizeof(memos->processes));
	memset(memos->sockets, 0, sizeof(memos->sockets));
	memset(memos->flows, 0, sizeof(memos->flows));
	owners->sure_from_ns = clock_now(owners->clock);
	owners->sure_until_ns = UINT64_MAX;
	tell_of_loss(owners);
	return clues_scan(&owners->clues);
}

static int read_clues(struct owners *owners, uint64_t now_ns)
{
	int err = clues_read(&owners->clues, now_ns);

	/* Only once the packets from before the loss have been delivered. */
	if (!err && owners->sure_until_ns <= owners->delivered_ns)
		err = start_over(owners);
	if (owners->clues.memos->lost_ns)
		owners->sure_until_ns = owners->clues.memos->lost_ns;
	return err;
}

static int read_translations(struct owners *owners, uint64_t now_ns)
{
	int err;

	owners->flows.news_ns = now_ns;
	err = nat_read(owners->nat, take_translation, owners);
	if (err == -ENOBUFS) {
		flows_clear(&owners->flows, true);
		owners->flows.earlier_news_ns = now_ns;
		tell_of_loss(owners);
		err = nat_list(owners->nat, take_translation, owners);
	}
	owners->flows.earlier_news_ns = now_ns;
	return owners->out_of_memory ? -ENOMEM : err;
}

int owners_catch_up(struct owners *owners, uint64_t delivered_ns)
{
	const uint64_t now_ns = clock_now(owners->clock);
	int err;

	owners->delivered_ns = delivered_ns;
	owners->flows.now_ns = now_ns;
	owners->flows.forget_ns = delivered_ns - MIN(delivered_ns, SUMS_LAG_NS);
	owners->had_news = false;
	err = read_clues(owners, now_ns) ?: read_translations(owners, now_ns);
	if (err)
		return fail_system(&owners->capture->error, err, "cannot follow sockets");
	if (unlikely(owners->sockets.overflowed) && !owners->told_of_limit) {
		capture_notice(owners->capture, "sockets beyond the first %u have no owner",
			       owners->sockets.count_max);
		owners->told_of_limit = true;
	}
	return owners->had_news || owners->sure_until_ns != UINT64_MAX;
}

void owners_sleep(struct owners *owners)
{
	if (nat_fd(owners->nat) >= 0)
		epoll_ctl(owners->capture->epoll_fd, EPOLL_CTL_MOD, nat_fd(owners->nat),
			  &(struct epoll_event){ .events = EPOLLIN | EPOLLONESHOT });
}

void owners_expect(struct owners *owners, const uint8_t *next, const uint8_t *end)
{
	warm_flows(&owners->flows, next, end);
}

static inline struct ownership find(struct owners *owners, const struct sighting *sighting)
{
	if (unlikely(sighting->boot_ns < owners->sure_from_ns) ||
	    unlikely(sighting->boot_ns >= owners->sure_until_ns))
		return (struct ownership){ 0 };
	return join(&owners->flows, sighting, owners->clues.home);
}

/* An overlay's outer packet is the kernel's, and the innermost a process's. */
static struct ownership find_inside(struct owners *owners, const struct ipring_packet *packet,
				    struct sighting *sighting)
{
	struct ipring_packet inner[IPRING_TUNNEL_DEPTH_MAX];
	unsigned int count = decode_tunnels(packet, owners->capture->flags, inner);

	if (count && sight_packet(sighting, &inner[count - 1], &owners->fragments))
		return find(owners, sighting);
	return (struct ownership){ 0 };
}

/* Loopback shows a packet only once, though it has a process at each end. */
static inline bool wants_peer(const struct owners *owners, const struct ipring_interface *iface)
{
	return unlikely(owners->capture->flags & IPRING_PEERS) && iface->type == ARPHRD_LOOPBACK;
}

static struct ownership find_peer(struct owners *owners, struct sighting sighting,
				  struct ownership found)
{
	struct ownership peer;

	if (!found.owner || sighting.quoted)
		return (struct ownership){ 0 };
	sighting.sides &= 1 << (found.from_owner ? RECEIVER : SENDER);
	peer = find(owners, &sighting);
	if (peer.owner && !owner_behind(peer.owner)->chosen)
		return (struct ownership){ 0 };
	return peer;
}

void owners_mark_packet(struct owners *owners, struct ipring_packet *packet)
{
	struct ownership found = { 0 };
	struct sighting sighting;

	sighting.boot_ns = packet->time_ns - owners->clock->wall_offset;
	if (unlikely(owners->capture->flags & IPRING_TUNNELS))
		found = find_inside(owners, packet, &sighting);
	if (!found.owner && sight_packet(&sighting, packet, &owners->fragments))
		found = find(owners, &sighting);
	packet->owner = found.owner;
	packet->connection = found.connection;
	packet->from_owner = found.from_owner != sighting.quoted;
	packet->peer = NULL;
	if (wants_peer(owners, packet->iface)) {
		found = find_peer(owners, sighting, found);
		packet->peer = found.owner;
		packet->peer_connection = found.connection;
	}
}

void owners_mark_sum(struct owners *owners, struct ipring_sum *sum)
{
	struct sighting sighting = { .boot_ns = sum->time_ns - owners->clock->wall_offset };
	struct ownership found;

	sight_sum(&sighting, sum);
	found = find(owners, &sighting);
	sum->owner = found.owner;
	sum->connection = found.connection;
	sum->from_owner = found.from_owner;
	if (wants_peer(owners, sum->iface)) {
		found = find_peer(owners, sighting, found);
		sum->peer = found.owner;
		sum->peer_connection = found.connection;
	}
}
