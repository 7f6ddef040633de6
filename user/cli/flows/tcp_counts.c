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

void tcp_table_add_row(struct tcp_table *sums, const struct key *group,
		       const struct tcp_table *table, const struct key *row)
{
	static const struct tcp_counts none;
	struct tcp_counts counts = tcp_table_get(table, row);

	if (memcmp(&counts, &none, sizeof(none)) != 0)
		tcp_table_add(sums, *group, &counts);
}

void tcp_table_copy(struct tcp_table *copy, const struct tcp_table *table)
{
	tcp_table_clear(copy);
	for (uint32_t i = 0; i < table->keys.count; i++)
		tcp_table_add(copy, table->keys.rows[i].key, &table->counts[i]);
}

struct tcp_counts tcp_table_get(const struct tcp_table *table, const struct key *key)
{
	struct key point = key->turned ? key_turned(*key) : *key;
	uint32_t place = *table_place(&table->keys, &point);
	struct tcp_counts counts = { 0 };

	if (place)
		counts = table->counts[place - 1];
	if (place && key->turned && key->owner_is_remote) {
		counts.retransmits[IN] = table->counts[place - 1].retransmits[OUT];
		counts.retransmits[OUT] = table->counts[place - 1].retransmits[IN];
	}
	return counts;
}
