// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "qdiscs.h"

#include <errno.h>
#include <linux/gen_stats.h>
#include <linux/pkt_sched.h>
#include <stdlib.h>

#include "array.h"
#include "netlink.h"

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

static void take_qdisc(void *ctx, struct nlmsghdr *message)
{
	struct qdiscs *qdiscs = ctx;
	const struct tcmsg *header = nlmsg_data(message);
	struct nlattr *counters = nlmsg_find_attr(message, sizeof(*header), TCA_STATS2);
	struct qdisc *qdisc;

	if (header->tcm_parent != TC_H_ROOT || !counters ||
	    !array_reserve(qdiscs->all, qdiscs->capacity, qdiscs->count + 1))
		return;
	qdisc = &qdiscs->all[qdiscs->count++];
	*qdisc = (struct qdisc){ .ifindex = header->tcm_ifindex, .handle = header->tcm_handle };
	qdisc->sums_queues = sums_queues(message);
	parse_counters(counters, qdisc);
}

static int by_ifindex(const void *left, const void *right)
{
	const struct qdisc *a = left, *b = right;

	return (a->ifindex > b->ifindex) - (a->ifindex < b->ifindex);
}

/* The counters only rise, so what a failure leaves out is part of the next answer. */
static void read_all(void *ctx)
{
	struct qdiscs *qdiscs = ctx;
	const struct tcmsg header = { .tcm_family = AF_UNSPEC };

	qdiscs->count = 0;
	netlink_timed_request(qdiscs->socket,
			      netlink_message(RTM_GETQDISC, NLM_F_DUMP, &header, sizeof(header)),
			      take_qdisc, qdiscs, &qdiscs->read_ns);
	if (qdiscs->count)
		qsort(qdiscs->all, qdiscs->count, sizeof(*qdiscs->all), by_ifindex);
}

int qdiscs_open(struct qdiscs *qdiscs)
{
	qdiscs->socket = netlink_open(NETLINK_ROUTE);
	if (!qdiscs->socket)
		return -errno;
	read_all(qdiscs);
	return 0;
}

int qdiscs_ask(struct qdiscs *qdiscs)
{
	return worker_wake(&qdiscs->worker, read_all, qdiscs);
}

bool qdiscs_answered(const struct qdiscs *qdiscs)
{
	return worker_is_idle(&qdiscs->worker);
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
	worker_finish(&qdiscs->worker);
	nl_socket_free(qdiscs->socket);
	free(qdiscs->all);
}
