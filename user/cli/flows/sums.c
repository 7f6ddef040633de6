// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "sums.h"

int sums_init(struct sums *sums, const struct tally *tally, enum grouping grouping, bool tcp)
{
	uint32_t capacity = tally->table.capacity + INTERFACES_MAX;
	int err;

	sums->grouping = grouping;
	if (grouping == BY_CONVERSATION)
		return 0;
	err = table_init(&sums->groups, capacity);
	return !err && tcp ? tcp_table_init(&sums->tcp, capacity) : err;
}

void sums_free(struct sums *sums)
{
	table_free(&sums->groups);
	tcp_table_free(&sums->tcp);
}

static void add_row(struct sums *sums, const struct interval *interval,
		    const struct conversation *row)
{
	struct key group = group_of(row->key, sums->grouping, &interval->tally->roster);

	conversation_add(table_row(&sums->groups, group), row);
	if (sums->tcp.counts)
		tcp_table_add_row(&sums->tcp, &group, interval->tcp, &row->key);
}

void sums_take(struct sums *sums, const struct interval *interval)
{
	bool by_owner = groups_by_owner(sums->grouping);

	table_keep(&sums->groups, 0);
	tcp_table_clear(&sums->tcp);
	for (uint32_t i = 0; by_owner && i < interval->ledger->active_count; i++) {
		struct conversation row = ledger_row(interval->ledger, interval->ledger->active[i]);

		add_row(sums, interval, &row);
	}
	for_each_active (row, interval->tally)
		if (!by_owner || !row->key.owner)
			add_row(sums, interval, row);
}
