// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "qdiscs.h"

#include <linux/gen_stats.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>
#include <netlink/attr.h>
#include <netlink/msg.h>
#include <netlink/netlink.h>
#include <stdlib.h>

#include "run/clock.h"
#include "run/messages.h"
#include "run/worker.h"

static void parse_counters(struct nlattr *nest, struct qdisc *qdisc)
{
	struct gnet_stats_basic basic = { 0 };
	struct gnet_stats_queue queue = { 0 };
	struct nlattr *parts[TCA_STATS_MAX + 1];

	if (nla_parse_nested(parts, TCA_STATS_MAX, nest, NULL))
		return;
	nla_memcpy(&basic, parts[TCA_STATS_BASIC], sizeof(basic));
	nla_memcpy(&queue, parts[TCA_STATS_QUEUE], sizeof(queue));
	qdisc->packets =
		parts[TCA_STATS_PKT64] ? nla_get_u64(parts[TCA_STATS_PKT64]) : basic.packets;
	qdisc->bytes = basic.bytes;
	qdisc->drops = queue.drops;
	qdisc->backlog = queue.backlog;
}

static bool sums_queues(struct nlmsghdr *message)
{
	struct nlattr *kind = nlmsg_find_attr(message, sizeof(struct tcmsg), TCA_KIND);

	return kind && (!nla_strcmp(kind, "mq") || !nla_strcmp(kind, "mqprio"));
}

static int take_qdisc(struct nl_msg *message, void *ctx)
{
	struct qdiscs *qdiscs = ctx;
	const struct tcmsg *header = nlmsg_data(nlmsg_hdr(message));
	struct nlattr *counters = nlmsg_find_attr(nlmsg_hdr(message), sizeof(*header), TCA_STATS2);
	struct qdisc *qdisc;

	if (header->tcm_parent != TC_H_ROOT || !counters)
		return NL_OK;
	if (qdiscs->count == qdiscs->capacity) {
		uint32_t capacity = 2 * qdiscs->capacity + 16;
		struct qdisc *all = reallocarray(qdiscs->all, capacity, sizeof(*all));

		if (!all)
			return NL_OK; /* a later answer makes up for it */
		qdiscs->all = all;
		qdiscs->capacity = capacity;
	}
	qdisc = &qdiscs->all[qdiscs->count++];
	*qdisc = (struct qdisc){ .ifindex = header->tcm_ifindex, .handle = header->tcm_handle };
	qdisc->sums_queues = sums_queues(nlmsg_hdr(message));
	parse_counters(counters, qdisc);
	return NL_OK;
}

static int by_ifindex(const void *left, const void *right)
{
	const struct qdisc *a = left, *b = right;

	return (a->ifindex > b->ifindex) - (a->ifindex < b->ifindex);
}

/* The counters only rise, so what a failure leaves out is part of the next answer. */
static void read_all(struct qdiscs *qdiscs)
{
	struct tcmsg header = { .tcm_family = AF_UNSPEC };

	qdiscs->count = 0;
	if (nl_send_simple(qdiscs->socket, RTM_GETQDISC, NLM_F_DUMP, &header, sizeof(header)) >= 0)
		nl_recvmsgs_default(qdiscs->socket);
	qdiscs->read_ns = monotonic_ns();
	if (qdiscs->count)
		qsort(qdiscs->all, qdiscs->count, sizeof(*qdiscs->all), by_ifindex);
}

int qdiscs_open(struct qdiscs *qdiscs)
{
	int err;

	sem_init(&qdiscs->wake, 0, 0);
	qdiscs->socket = nl_socket_alloc();
	if (!qdiscs->socket)
		return out_of_memory();
	err = nl_connect(qdiscs->socket, NETLINK_ROUTE);
	if (err)
		return failure(-EIO, "cannot ask for the qdiscs' counters: %s", nl_geterror(err));
	/* Or else one failed request would put all later ones out of step. */
	nl_socket_disable_seq_check(qdiscs->socket);
	nl_socket_disable_auto_ack(qdiscs->socket);
	nl_socket_modify_cb(qdiscs->socket, NL_CB_VALID, NL_CB_CUSTOM, take_qdisc, qdiscs);
	read_all(qdiscs);
	return 0;
}

static void *answer_requests(void *ctx)
{
	struct qdiscs *qdiscs = ctx;

	while (!atomic_load(&qdiscs->closing)) {
		unsigned int asked = atomic_load(&qdiscs->asked);

		if (asked == atomic_load(&qdiscs->answered)) {
			sem_wait(&qdiscs->wake);
			continue;
		}
		read_all(qdiscs);
		atomic_store(&qdiscs->answered, asked);
	}
	return NULL;
}

int qdiscs_ask(struct qdiscs *qdiscs)
{
	if (!qdiscs->started) {
		int err = worker_start(&qdiscs->thread, answer_requests, qdiscs);

		if (err)
			return err;
		qdiscs->started = true;
	}
	atomic_fetch_add(&qdiscs->asked, 1);
	sem_post(&qdiscs->wake);
	return 0;
}

bool qdiscs_answered(const struct qdiscs *qdiscs)
{
	return atomic_load(&qdiscs->answered) == atomic_load(&qdiscs->asked);
}

const struct qdisc *qdiscs_find(const struct qdiscs *qdiscs, uint32_t ifindex)
{
	if (!qdiscs_answered(qdiscs) || !qdiscs->count)
		return NULL;
	return bsearch(&(struct qdisc){ .ifindex = ifindex }, qdiscs->all, qdiscs->count,
		       sizeof(*qdiscs->all), by_ifindex);
}

void qdiscs_close(struct qdiscs *qdiscs)
{
	if (qdiscs->started) {
		atomic_store(&qdiscs->closing, true);
		sem_post(&qdiscs->wake);
		pthread_join(qdiscs->thread, NULL);
	}
	nl_socket_free(qdiscs->socket);
	free(qdiscs->all);
}
