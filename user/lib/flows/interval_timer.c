// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Cuts time into intervals, and hands each to on_interval. */
#include <limits.h>
#include <poll.h>
#include <stdio.h>

#include "attach/attach.h"
#include "error.h"
#include "flows.h"
#include "source.h"

#define DRAIN_BUDGET 16384
/* How often to look again while an interval is due, and the capture still holds packets back. */
#define OVERDUE_POLL_MS 10

static void keep_owners_of(struct owner_table *owners, const struct conversation *rows,
			   uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		owner_table_keep(owners, &rows[i].key);
}

/* Forgets the owners that nothing refers to. If they are too many, idle rows go first. */
static void sweep_owners(struct ipring_flows *flows, int64_t now_ns)
{
	struct flow_table *table = &flows->table;
	struct owner_table *owners = &table->owners;
	const struct key within = key_from(&flows->selection.query.within);

	if (owner_table_is_crowded(owners)) {
		dedup_forget(&flows->dedup, table, INT64_MAX);
		flow_table_evict_idle(table, now_ns);
	}
	keep_owners_of(owners, table->hash.rows, table->hash.count);
	keep_owners_of(owners, flows->dedup.hash.rows, flows->dedup.hash.count);
	keep_owners_of(owners, flows->dedup.ended.hash.rows, flows->dedup.ended.hash.count);
	keep_owners_of(owners, flows->snapshot.rows, flows->snapshot.count);
	owner_table_keep(owners, &within);
	tcp_health_keep_owners(&flows->tcp, owners);
	owner_table_sweep(owners);
}

static void tell_of_overflow(struct ipring_flows *flows)
{
	char message[128];

	if (!flows->table.overflowed || !flows->tells_of_overflow || !flows->on_notice)
		return;
	flows->tells_of_overflow = false;
	snprintf(message, sizeof(message),
		 "memory holds %u conversations; more are summed as other",
		 flows->table.hash.capacity);
	flows->on_notice(flows->notice_ctx, message);
}

static void tell_of_dns_losses(const struct ipring_flows *flows)
{
	const struct dns_losses losses = name_table_dns_losses(flows->names);
	char message[160];

	if (!flows->on_notice || !(losses.unasked || losses.displaced))
		return;
	snprintf(
		message, sizeof(message),
		"DNS answers without a known query: %llu; addresses forgotten for lack of room: %llu",
		(unsigned long long)losses.unasked, (unsigned long long)losses.displaced);
	flows->on_notice(flows->notice_ctx, message);
}

static void add_to_interface(struct flow_table *table, const struct conversation *row)
{
	struct ipring_flow_interface *info = &table->interfaces[row->key.interface].info;

	for (int dir = IN; dir <= OUT; dir++) {
		info->amounts[dir].packets += row->recent[dir].packets;
		info->amounts[dir].bytes += row->recent[dir].bytes;
		info->total_bytes[dir] += total_bytes(row, dir);
	}
	if (row->key.owner_is_remote)
		info->remote_owner_bytes += total_bytes(row, IN) + total_bytes(row, OUT);
}

static void sum_interfaces(struct flow_table *table)
{
	for (uint32_t i = 0; i < table->interface_count; i++) {
		struct ipring_flow_interface *info = &table->interfaces[i].info;

		info->amounts[IN] = info->amounts[OUT] = (struct ipring_amount){ 0 };
		info->total_bytes[IN] = info->total_bytes[OUT] = info->remote_owner_bytes = 0;
		if (!info->in_use)
			continue;
		for (int dir = IN; dir <= OUT; dir++)
			info->total_bytes[dir] = total_bytes(&table->interfaces[i].owned, dir);
		add_to_interface(table, &table->interfaces[i].other);
	}
	for (uint32_t i = 0; i < table->hash.count; i++)
		add_to_interface(table, &table->hash.rows[i]);
}

static int end_interval(struct ipring_flows *flows, int64_t end_ns, uint64_t length_ns, bool last)
{
	struct flow_table *table = &flows->table;
	int err;

	flows->interval = (struct ipring_interval){ end_ns, length_ns, last };
	flow_table_flush(table);
	tell_of_overflow(flows);
	if (last && flows->names)
		tell_of_dns_losses(flows);
	if (flows->follows_tcp)
		tcp_health_settle(&flows->tcp, end_ns, last);
	if (has_dedup_table(flows))
		dedup_take(&flows->dedup, table);
	if (keeps_totals(flows))
		sum_interfaces(table);

	err = flows->options.on_interval(flows->options.ctx, flows, &flows->interval);

	if (!(flows->selection.query.flags & IPRING_QUERY_SNAPSHOT))
		flows->selection.count = 0;
	if (has_dedup_table(flows))
		dedup_advance(&flows->dedup, table, end_ns);
	/* After the dedup table, which takes an ended connection's TCP counts from these rows. */
	if (keeps_totals(flows))
		flow_table_forget_idle(table, end_ns);
	if (flow_table_has_owners(table) && owner_table_needs_sweep(&table->owners))
		sweep_owners(flows, end_ns);
	if (flows->drops && keeps_totals(flows))
		kernel_drops_settle(flows->drops, table);
	else if (flows->drops)
		drop_table_clear(&flows->drops->rows);
	flow_table_advance(table, end_ns);
	return err;
}

/* Intervals lie whole periods from the first packet, and those without packets are left out. */
void move_to_interval_of(struct ipring_flows *flows, uint64_t time_ns)
{
	uint64_t period = flows->options.interval_ns, since_start;

	if (!flows->begun)
		flows->opened_ns = time_ns;
	else if (!flows->err)
		flows->err = end_interval(flows, (int64_t)flows->due_ns,
					  flows->due_ns - flows->start_ns, false);
	flows->begun = true;
	since_start = (time_ns % period + period - flows->opened_ns % period) % period;
	flows->start_ns = time_ns - MIN(since_start, time_ns);
	flows->due_ns = time_ns + (period - since_start);
}

/* It ends with its latest packet, as a live capture's ends with the capture. */
static int end_last_file_interval(struct ipring_flows *flows)
{
	int64_t end_ns = (int64_t)flows->start_ns;

	flow_table_flush(&flows->table);
	for_each_active (row, &flows->table)
		end_ns = MAX(end_ns, row->last_ns);
	return end_interval(flows, end_ns, end_ns - flows->start_ns, true);
}

/* The kernel's counter tells neither the interface nor the conversation. */
static void take_listen_overflows(struct ipring_flows *flows, int64_t end_ns)
{
	const uint64_t count = ipring_listen_overflows(flows->capture);

	if (count <= flows->listen_overflows)
		return;
	kernel_drops_count(flows->drops, &flows->table,
			   flow_table_nameless_interface(&flows->table)->other.key,
			   "TCP_LISTEN_OVERFLOW", count - flows->listen_overflows, end_ns);
	flows->listen_overflows = count;
}

/* now is by monotonic_ns(), and wall_now is the same instant. */
static int end_live_interval(struct ipring_flows *flows, uint64_t now, uint64_t wall_now, bool last)
{
	uint64_t length_ns = now - flows->start_ns;

	flows->start_ns = now;
	flows->due_ns = next_due_ns(flows->opened_ns, flows->options.interval_ns, now);
	losses_take(&flows->losses, (int64_t)wall_now, flows->counts_all_offered);
	if (flows->drops)
		take_listen_overflows(flows, (int64_t)wall_now);
	return end_interval(flows, (int64_t)wall_now, length_ns, last);
}

static int end_last_live_interval(struct ipring_flows *flows)
{
	const struct timespec pause = timespec_of(LOSSES_RETRY_NS);
	uint64_t now = monotonic_ns(), wall_now = wall_clock_ns();
	int err;

	while ((err = losses_prepare(&flows->losses, true)) == -EAGAIN)
		nanosleep(&pause, NULL);
	return end_live_interval(flows, now, wall_now, true) ?: err;
}

/* The qdiscs and the routes are those of the capture's network namespace. */
static int open_in_netns(struct ipring_flows *flows, struct ipring_error *error)
{
	struct netns netns;
	int err = netns_open(&netns, flows->netns, error);

	if (!err) {
		err = losses_open(&flows->losses, &flows->table, flows->capture,
				  flows->sees_outgoing);
		err = err ? fail_system(error, err, "cannot ask for the qdiscs' counters") : 0;
	}
	if (!err && flows->options.flags & IPRING_FLOWS_EXPORT)
		copy_finder_open(&flows->copy_finder);
	netns_leave(&netns);
	netns_close(&netns);
	return err;
}

int ipring_flows_start(struct ipring_flows *flows, struct ipring *capture,
		       struct ipring_error *error)
{
	int err;

	if (flows->capture)
		return fail(error, -EINVAL, "the flow table has started already");
	flows->capture = capture;
	if (flows->names) {
		capture->on_left_out = flows->take_left_out;
		capture->flows = flows;
	}
	if (flows->reads_file)
		return 0;
	err = open_in_netns(flows, error);
	if (err)
		return err;
	flows->opened_ns = flows->start_ns = monotonic_ns();
	flows->due_ns = flows->start_ns + flows->options.interval_ns;
	flows->begun = true;
	return 0;
}

uint64_t ipring_flows_due_ns(const struct ipring_flows *flows)
{
	return flows->reads_file || !flows->begun ? NEVER : flows->due_ns;
}

/*
 * An interval ends where the capture has caught up to, and not where the reader happens to be. So a
 * stall makes one long interval, and its backlog is no spike in the next.
 */
int ipring_flows_update(struct ipring_flows *flows)
{
	struct ipring_info info = { .size = sizeof(info) };
	uint64_t now, wall_now, ago;
	int err;

	if (flows->reads_file || !flows->begun)
		return flows->err;
	now = monotonic_ns();
	if (now < flows->due_ns)
		return 0;
	wall_now = wall_clock_ns();
	ipring_info(flows->capture, &info);
	ago = wall_now - MIN(info.caught_up_ns, wall_now);
	if (ago > now - flows->due_ns)
		return 0;
	err = losses_prepare(&flows->losses, false);
	if (err != -EAGAIN)
		return err ?: end_live_interval(flows, now - ago, wall_now - ago, false);
	flows->due_ns = now + LOSSES_RETRY_NS;
	return 0;
}

int ipring_flows_finish(struct ipring_flows *flows)
{
	if (!flows->begun)
		return 0;
	flows->begun = false;
	return flows->reads_file ? end_last_file_interval(flows) : end_last_live_interval(flows);
}

/* Waits for packets or the interval's end. Returns the budget for the next drain. */
static unsigned int wait_for_work(const struct ipring_flows *flows)
{
	struct pollfd fd = { .fd = ipring_fd(flows->capture), .events = POLLIN };
	uint64_t due = ipring_flows_due_ns(flows), now = monotonic_ns();

	poll(&fd, 1, due > now ? (int)MIN((due - now) / NS_PER_MS + 1, INT_MAX) : OVERDUE_POLL_MS);
	return monotonic_ns() < due ? DRAIN_BUDGET : INT_MAX;
}

int ipring_flows_run(struct ipring_flows *flows)
{
	int drained = 0, err = 0;

	if (!flows->capture)
		return -EINVAL;
	while (!ipring_ended(flows->capture) && drained >= 0 && !err) {
		drained = ipring_drain(flows->capture, wait_for_work(flows));
		err = ipring_flows_update(flows);
	}
	/* The packets before a file's damage still have their records. */
	err = err ?: ipring_flows_finish(flows);
	return drained < 0 ? drained : err;
}
