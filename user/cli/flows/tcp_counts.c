// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "tcp_counts.h"

#include <stdlib.h>

#include "run/messages.h"

int tcp_table_init(struct tcp_table *table, uint32_t capacity)
{
	int err = table_init(&table->keys, capacity);

	table->counts = calloc(capacity, sizeof(*table->counts));
	return !err && !table->counts ? out_of_memory() : err;
}

void tcp_table_free(struct tcp_table *table)
{
	table_free(&table->keys);
	free(table->counts);
}

void tcp_table_clear(struct tcp_table *table)
{
	if (!table->keys.count)
		return;
	memset(table->counts, 0, table->keys.count * sizeof(*table->counts));
	table_keep(&table->keys, 0);
}

void tcp_table_add(struct tcp_table *table, struct key key, const struct tcp_counts *counts)
{
	struct tcp_counts *sum = &table->counts[table_row(&table->keys, key) - table->keys.rows];

	for (int way = IN; way <= OUT; way++)
		sum->retransmits[way] += counts->retransmits[way];
	sum->resets += counts->resets;
	sum->zero_windows += counts->zero_windows;
	sum->unanswered += counts->unanswered;
	sum->handshakes += counts->handshakes;
	sum->handshakes_ns += counts->handshakes_ns;
}

void tcp_table_group(struct tcp_table *sums, const struct tcp_table *table, enum grouping grouping)
{
	tcp_table_clear(sums);
	for (uint32_t i = 0; i < table->keys.count; i++)
		tcp_table_add(sums, group_of(table->keys.rows[i].key, grouping), &table->counts[i]);
}

const struct tcp_counts *tcp_table_get(const struct tcp_table *table, const struct key *key)
{
	static const struct tcp_counts none;
	uint32_t place = *table_place(&table->keys, key);

	return place ? &table->counts[place - 1] : &none;
}
