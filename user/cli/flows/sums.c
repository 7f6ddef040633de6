// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "sums.h"

int sums_init(struct sums *sums, const struct flow_table *table, enum grouping grouping, bool tcp)
{
	uint32_t capacity = table->hash.capacity + INTERFACES_MAX;
	int err;

	sums->grouping = grouping;
	if (grouping == BY_CONVERSATION)
		return 0;
	err = flow_hash_init(&sums->groups, capacity);
	return !err && tcp ? flow_hash_init_tcp(&sums->groups) : err;
}

void sums_free(struct sums *sums)
{
	flow_hash_free(&sums->groups);
}

/* Returns the group's counts for --tcp, or NULL. */
static struct tcp_counts *add_row(struct sums *sums, const struct flow_table *table,
				  const struct conversation *row)
{
	struct conversation *group =
		flow_hash_row(&sums->groups, group_of(row->key, sums->grouping, &table->owners));

	conversation_add(group, row);
	return sums->groups.tcp ? flow_hash_tcp(&sums->groups, group) : NULL;
}

void sums_take(struct sums *sums, const struct interval *interval)
{
	const struct flow_table *table = interval->table;
	const struct dedup_table *dedup = interval->dedup;
	bool by_owner = groups_by_owner(sums->grouping);
	struct tcp_counts *tcp;

	flow_hash_keep(&sums->groups, 0);
	for (uint32_t i = 0; by_owner && i < dedup->active_count; i++) {
		struct conversation row = dedup_row(dedup, dedup->active[i]);

		tcp = add_row(sums, table, &row);
		if (tcp) {
			struct tcp_counts counts = dedup_tcp(dedup, table, dedup->active[i]);

			tcp_counts_add(tcp, &counts);
		}
	}
	for_each_active (row, table) {
		if (by_owner && row->key.owner)
			continue;
		tcp = add_row(sums, table, row);
		if (tcp)
			tcp_counts_add(tcp, flow_table_tcp(table, row));
	}
}
