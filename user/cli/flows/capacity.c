// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "capacity.h"

#include "run/budget.h"

/* A row of the dedup table, and what the flow table keeps for it. It has room for twice the flow
 * table's rows. */
#define DEDUP_ROW_COST	(HASH_ROW_COST + sizeof(struct dedup_entry) + sizeof(uint32_t))
#define DEDUP_LINK_COST (HASH_ROW_COST + sizeof(struct amount[2]) + sizeof(uint64_t))

/* At worst each row is a group of its own, in every table that has an entry for each row. */
static size_t row_cost(const struct meter_options *options, size_t screen_row_cost)
{
	size_t tcp = options->tcp ? sizeof(struct tcp_counts) : 0;
	size_t cost = HASH_ROW_COST + tcp + sizeof(struct conversation *) + sizeof(uint64_t);

	if (options->grouping != BY_CONVERSATION && !options->has_screen)
		cost += HASH_ROW_COST + tcp;
	if (options->metrics_path)
		cost += HASH_ROW_COST;
	/* A split, the sums of its splits, and a position in the search for copies. */
	if (options->collector)
		cost += HASH_ROW_COST + 2 * sizeof(struct amount) + 9 * sizeof(uint32_t);
	if (options->has_screen)
		cost += screen_row_cost + 2 * tcp;
	if (meter_needs_dedup(options))
		cost += DEDUP_LINK_COST + 2 * DEDUP_ROW_COST;
	/* The screen shows the dedup table's rows beside the flow table's. */
	if (meter_needs_dedup(options) && options->has_screen)
		cost += 2 * (screen_row_cost + 2 * tcp);
	return cost;
}

int settle_capacity(const struct meter_options *options, size_t screen_row_cost, uint32_t *rows)
{
	struct ipring_options capture = options->source.library;
	size_t cost = row_cost(options, screen_row_cost);
	struct memory_plan plan = { 0 };
	int err;

	memory_need(&plan, MEMORY_FLOWS, MIB, *rows * cost);
	if (meter_needs_owners(options)) {
		capture.flags |= IPRING_OWNERS;
		memory_need(&plan, MEMORY_OWNER_TABLE, OWNER_TABLE_FIXED_SIZE + MIB / 2,
			    OWNER_TABLE_FULL_SIZE);
	}
	if (options->lines.names) {
		capture.flags |= IPRING_NAMES;
		memory_need(&plan, MEMORY_NAME_TABLE, MIB / 2, 22 * MIB);
	}
	if (options->tcp)
		memory_need(&plan, MEMORY_TCP, MIB, 184 * MIB);
	else
		capture.on_sum = flow_table_sum;
	if (options->collector)
		memory_need(&plan, MEMORY_EXPORT, MIB, 256 * MIB);
	err = budget_settle(&plan, &capture, options->run.memory);
	*rows = memory_fit(memory_share(MEMORY_FLOWS), cost, *rows);
	return err;
}
