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
	return !err && tcp ? table_init_tcp(&sums->groups) : err;
}

void sums_free(struct sums *sums)
{
	table_free(&sums->groups);
}

/* Returns the group's counts for --tcp, or NULL. */
static struct tcp_counts *add_row(struct sums *sums, const struct tally *tally,
				  const struct conversation *row)
{
	struct conversation *group =
		table_row(&sums->groups, group_of(row->key, sums->grouping, &tally->roster));

	conversation_add(group, row);
	return sums->groups.tcp ? table_tcp(&sums->groups, group) : NULL;
}

void sums_take(struct sums *sums, const struct interval *interval)
{
	const struct tally *tally = interval->tally;
	const struct ledger *ledger = interval->ledger;
	bool by_owner = groups_by_owner(sums->grouping);
	struct tcp_counts *tcp;

	table_keep(&sums->groups, 0);
	for (uint32_t i = 0; by_owner && i < ledger->active_count; i++) {
		struct conversation row = ledger_row(ledger, ledger->active[i]);

		tcp = add_row(sums, tally, &row);
		if (tcp) {
			struct tcp_counts counts = ledger_tcp(ledger, tally, ledger->active[i]);

			tcp_counts_add(tcp, &counts);
		}
	}
	for_each_active (row, tally) {
		if (by_owner && row->key.owner)
			continue;
		tcp = add_row(sums, tally, row);
		if (tcp)
			tcp_counts_add(tcp, tally_tcp(tally, row));
	}
}
