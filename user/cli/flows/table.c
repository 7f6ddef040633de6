// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "table.h"

#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "run/messages.h"

#define INDEX_BITS_MIN 10
#define SPARSENESS     4 /* places in the index for each row, at least */

/* Only the part that is used takes memory. */
int table_init(struct table *table, uint32_t capacity)
{
	*table =
		(struct table){ .rows = calloc(capacity, sizeof(*table->rows)),
				.capacity = capacity,
				.index = calloc(2UL * SPARSENESS * capacity + (1 << INDEX_BITS_MIN),
						sizeof(*table->index)),
				.index_bits = INDEX_BITS_MIN };
	if (!table->rows || !table->index)
		return out_of_memory();
	if (getrandom(table->seeds, sizeof(table->seeds), 0) < 0)
		return errno_failure("cannot get random numbers: %m");
	return 0;
}

int table_init_tcp(struct table *table)
{
	table->tcp = calloc(table->capacity, sizeof(*table->tcp));
	return table->tcp ? 0 : out_of_memory();
}

void table_free(struct table *table)
{
	free(table->tcp);
	free(table->rows);
	free(table->index);
}

static void rebuild_index(struct table *table, uint32_t room_for)
{
	table->index_bits = INDEX_BITS_MIN;
	while (1U << table->index_bits < SPARSENESS * room_for)
		table->index_bits++;
	memset(table->index, 0, sizeof(*table->index) << table->index_bits);
	for (uint32_t row = 0; row < table->count; row++)
		*table_place(table, &table->rows[row].key) = row + 1;
}

void table_keep(struct table *table, uint32_t count)
{
	/* The next interval tends to need as much room as this one did. */
	uint32_t room_for = table->count;

	table->count = count;
	rebuild_index(table, room_for);
}

struct conversation *table_add(struct table *table, uint32_t *place, struct key key)
{
	if (table->count == table->capacity)
		return NULL;
	table->rows[table->count] = (struct conversation){ .key = key };
	if (table->tcp)
		table->tcp[table->count] = (struct tcp_counts){ 0 };
	*place = ++table->count;
	if (SPARSENESS * table->count > 1U << table->index_bits)
		rebuild_index(table, table->count);
	return &table->rows[table->count - 1];
}
