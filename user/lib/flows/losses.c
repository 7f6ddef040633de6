// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "losses.h"

#include <errno.h>

#define PATIENCE_NS (20 * NS_PER_MS)
/* No packet waits then, and no later interval could make up for it. */
#define LAST_PATIENCE_NS NS_PER_SEC

#define for_each_interface(iface, capture)                  \
	for (const struct ipring_interface *(iface) = NULL; \
	     ((iface) = ipring_next_interface(capture, iface));)

int losses_open(struct losses *losses, struct flow_table *table, struct ipring *capture,
		bool sees_outgoing)
{
	int err = sees_outgoing ? qdiscs_open(&losses->qdiscs) : 0;

	losses->table = table;
	losses->capture = capture;
	losses->reads_qdiscs = sees_outgoing;
	for_each_interface (iface, capture) {
		struct interface *interface = flow_table_interface(table, iface);
		const struct qdisc *qdisc = qdiscs_find(&losses->qdiscs, iface->index);

		if (qdisc)
			interface->qdisc = *qdisc;
		interface->qdisc_read_ns = losses->qdiscs.read_ns;
	}
	losses->earlier_read_ns = losses->qdiscs.read_ns;
	return err;
}

void losses_close(struct losses *losses)
{
	qdiscs_close(&losses->qdiscs);
}

int losses_prepare(struct losses *losses, bool last)
{
	uint64_t now = monotonic_ns();

	if (!losses->reads_qdiscs || (losses->overdue && !last))
		return 0;
	if (!losses->asked_ns) {
		int err = qdiscs_ask(&losses->qdiscs);

		if (err)
			return err;
		losses->asked_ns = now;
	}
	if (qdiscs_answered(&losses->qdiscs))
		return 0;
	return now - losses->asked_ns < (last ? LAST_PATIENCE_NS : PATIENCE_NS) ? -EAGAIN : 0;
}

/* unassigned is what the capture has lost beyond the shares that interfaces have taken. */
static void take_drops(struct losses *losses, const struct ipring_interface *iface,
		       struct interface *interface, uint64_t *unassigned)
{
	uint64_t dropped;

	if (ipring_interface_dropped(losses->capture, iface, &dropped) ||
	    dropped < interface->dropped_so_far)
		return;
	interface->info.dropped = MIN(dropped - interface->dropped_so_far, *unassigned);
	interface->dropped_so_far += interface->info.dropped;
	*unassigned -= interface->info.dropped;
}

/* The count of drops has 32 bits, and wraps. */
static bool went_back(const struct qdisc *now, const struct qdisc *before)
{
	return now->bytes < before->bytes || now->packets < before->packets ||
	       (now->drops < before->drops && now->drops - before->drops > INT32_MAX);
}

/* The counts that the qdisc has added to since it was last read. */
static struct qdisc baseline_of(const struct qdisc *now, const struct qdisc *before)
{
	if (now->handle != before->handle)
		return (struct qdisc){ 0 };
	if (!went_back(now, before))
		return *before;
	/* It was replaced, and counts from 0. If only one queue was, nothing can be told. */
	return now->sums_queues ? *now : (struct qdisc){ 0 };
}

static void take_qdisc(struct losses *losses, const struct ipring_interface *iface,
		       struct interface *interface)
{
	const struct qdisc *now = qdiscs_find(&losses->qdiscs, iface->index);
	struct qdisc before;
	uint64_t packets, bytes;

	if (!now)
		return;
	before = baseline_of(now, &interface->qdisc);
	packets = now->packets - before.packets;
	bytes = now->bytes - before.bytes;
	if (iface->ethernet)
		bytes -= MIN(bytes, packets * ETH_HLEN);
	interface->info.sent = (struct ipring_amount){ packets, bytes };
	interface->info.sent_ns =
		losses->qdiscs.read_ns - (interface->qdisc_read_ns ?: losses->earlier_read_ns);
	interface->info.qdisc_dropped = now->drops - before.drops;
	interface->info.held_back = interface->info.qdisc_dropped || now->backlog || before.backlog;
	interface->qdisc = *now;
	interface->qdisc_read_ns = losses->qdiscs.read_ns;
}

static void sum_offered(struct flow_table *table)
{
	for_each_active (row, table) {
		struct ipring_amount *offered = &table->interfaces[row->key.interface].info.offered;

		offered->packets += row->recent[OUT].packets;
		offered->bytes += row->recent[OUT].bytes;
	}
}

static void forget_last_interval(struct flow_table *table)
{
	for (uint32_t i = 0; i < table->interface_count; i++) {
		struct interface *interface = &table->interfaces[i];

		interface->info.dropped = interface->info.qdisc_dropped = 0;
		interface->info.held_back = false;
		interface->info.offered = (struct ipring_amount){ 0 };
	}
}

void losses_take(struct losses *losses, int64_t end_ns, bool counts_all_offered)
{
	struct flow_table *table = losses->table;
	struct ipring_stats stats = { .size = sizeof(stats) };
	uint64_t unassigned =
		ipring_stats(losses->capture, &stats) ? 0 : stats.dropped - losses->dropped;
	/* Looked at once, since the answer may come at any moment. */
	bool answered = qdiscs_answered(&losses->qdiscs), any_held_back = false;

	losses->dropped += unassigned;
	forget_last_interval(table);
	for_each_interface (iface, losses->capture) {
		struct interface *interface = flow_table_interface(table, iface);

		if (unassigned)
			take_drops(losses, iface, interface, &unassigned);
		if (answered)
			take_qdisc(losses, iface, interface);
		if (interface->info.dropped || interface->info.held_back)
			flow_table_activate_other(table, interface, end_ns);
		interface->info.has_offered = counts_all_offered;
		any_held_back |= interface->info.held_back;
	}
	/* Those of an interface that is gone, or that the library cannot tell from another's. */
	if (unassigned) {
		struct interface *interface = flow_table_nameless_interface(table);

		interface->info.dropped += unassigned;
		flow_table_activate_other(table, interface, end_ns);
	}
	if (any_held_back)
		sum_offered(table);
	if (answered)
		losses->earlier_read_ns = losses->qdiscs.read_ns;
	losses->overdue = !answered;
	losses->asked_ns = 0;
}
