// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "tcp_totals.h"

#include <stdlib.h>

#include "run/messages.h"

int tcp_totals_init(struct tcp_totals *totals, uint32_t rows)
{
	struct tcp_table *tables[] = { &totals->latest, &totals->spare, &totals->shown,
				       &totals->groups };
	int err = 0;

	totals->indexes = calloc(INTERFACES_MAX, sizeof(*totals->indexes));
	if (!totals->indexes)
		return out_of_memory();
	for (size_t i = 0; i < ARRAY_SIZE(tables) && !err; i++)
		err = tcp_table_init(tables[i], rows);
	return err;
}

void tcp_totals_free(struct tcp_totals *totals)
{
	tcp_table_free(&totals->latest);
	tcp_table_free(&totals->spare);
	tcp_table_free(&totals->shown);
	tcp_table_free(&totals->groups);
	free(totals->indexes);
}

void tcp_totals_extend(struct tcp_totals *totals, const struct tally *tally,
		       const struct tcp_table *recent)
{
	struct tcp_table earlier = totals->latest;

	totals->latest = totals->spare;
	totals->spare = earlier;
	tcp_table_copy(&totals->latest, recent);
	for (uint32_t i = 0; i < earlier.keys.count; i++) {
		const struct key *key = &earlier.keys.rows[i].key;
		const struct interface *interface = &tally->interfaces[key->interface];

		if (interface->index != totals->indexes[key->interface])
			continue;
		if (!*table_place(&tally->table, key))
			key = &interface->other.key;
		tcp_table_add(&totals->latest, *key, &earlier.counts[i]);
	}
	for (uint32_t i = 0; i < tally->interface_count; i++)
		totals->indexes[i] = tally->interfaces[i].index;
}
