// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Copies the rows at an interval's end, for the queries that come before the next. */
#include <stdlib.h>

#include "flows.h"

static bool allocate_snapshot(struct snapshot *snapshot, uint32_t rows, bool has_tcp)
{
	snapshot->rows = snapshot->rows ?: calloc(rows, sizeof(*snapshot->rows));
	snapshot->interfaces =
		snapshot->interfaces ?: calloc(INTERFACES_MAX, sizeof(*snapshot->interfaces));
	if (has_tcp && !snapshot->tcp)
		snapshot->tcp = calloc(rows, sizeof(*snapshot->tcp));
	return snapshot->rows && snapshot->interfaces && (snapshot->tcp || !has_tcp);
}

static void add_to_snapshot(struct snapshot *snapshot, struct conversation row,
			    struct ipring_tcp_counts tcp)
{
	if (snapshot->tcp)
		snapshot->tcp[snapshot->count] = tcp;
	snapshot->rows[snapshot->count++] = row;
}

static void add_rows_to_snapshot(struct snapshot *snapshot, const struct flow_hash *hash)
{
	if (!hash->count)
		return;
	memcpy(snapshot->rows + snapshot->count, hash->rows, hash->count * sizeof(*hash->rows));
	if (snapshot->tcp)
		memcpy(snapshot->tcp + snapshot->count, hash->tcp,
		       hash->count * sizeof(*hash->tcp));
	snapshot->count += hash->count;
}

static void add_others_to_snapshot(struct ipring_flows *flows, bool with_owned)
{
	const struct flow_table *table = &flows->table;

	for (uint32_t i = 0; i < table->interface_count; i++) {
		const struct interface *interface = &table->interfaces[i];
		struct conversation other = interface->other;
		struct ipring_tcp_counts tcp = interface->other_tcp;

		if (with_owned) {
			conversation_add(&other, &interface->owned);
			tcp_counts_add(&tcp, &interface->owned_tcp);
		}
		if (interface->info.in_use &&
		    (total_bytes(&other, IN) || total_bytes(&other, OUT) ||
		     (flows->drops && drop_table_packets(&flows->drops->rows, &other.key))))
			add_to_snapshot(&flows->snapshot, other, tcp);
	}
}

int ipring_flows_snapshot(struct ipring_flows *flows)
{
	const struct flow_table *table = &flows->table;
	const struct dedup_table *dedup = &flows->dedup;
	struct snapshot *snapshot = &flows->snapshot;

	if (!keeps_totals(flows))
		return -EINVAL;
	if (!allocate_snapshot(snapshot, rows_max(flows), flows->follows_tcp))
		return -ENOMEM;
	flows->selection.count = snapshot->count = 0;
	snapshot->interval = flows->interval;
	for (uint32_t i = 0; i < table->interface_count; i++)
		snapshot->interfaces[i] = table->interfaces[i].info;
	if (flows->drops)
		kernel_drops_snapshot(flows->drops, table, dedup);
	add_others_to_snapshot(flows, true);
	snapshot->table_start = snapshot->count;
	add_rows_to_snapshot(snapshot, &table->hash);
	snapshot->table_end = snapshot->count;
	add_others_to_snapshot(flows, false);
	for (uint32_t i = 0; i < dedup->hash.count; i++)
		add_to_snapshot(snapshot, dedup_row(dedup, i), dedup_tcp(dedup, table, i));
	add_rows_to_snapshot(snapshot, &dedup->ended.hash);
	return 0;
}

void snapshot_free(struct snapshot *snapshot)
{
	free(snapshot->rows);
	free(snapshot->tcp);
	free(snapshot->interfaces);
}
