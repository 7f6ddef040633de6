// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "ended_totals.h"

#include <stdlib.h>

struct ended_row {
	struct conversation row;
	struct ipring_tcp_counts tcp;
};

int ended_totals_init(struct ended_totals *ended)
{
	ended->sorted = calloc(ENDED_ROWS_MAX, sizeof(*ended->sorted));
	if (!ended->sorted)
		return -ENOMEM;
	return flow_hash_init(&ended->hash, ENDED_ROWS_MAX) ?: flow_hash_init_tcp(&ended->hash);
}

void ended_totals_free(struct ended_totals *ended)
{
	flow_hash_free(&ended->hash);
	free(ended->sorted);
}

/* The rest of the owner table is for the processes that run. */
static size_t size_max(const struct owner_table *owners)
{
	return owners->size_max / 4;
}

/* Never so little that the rows run out first. Two are spare: the newest, and the ownerless. */
static size_t size_of(const struct owner_table *owners, uint32_t owner)
{
	size_t least = size_max(owners) / (ENDED_ROWS_MAX - 2) + 1;

	return owner ? MAX(owner_table_kept_size(owners, owner), least) : 0;
}

static void add_to_owner(struct ended_totals *ended, const struct owner_table *owners,
			 uint32_t owner, const struct conversation *part,
			 const struct ipring_tcp_counts *tcp)
{
	struct conversation *sum = flow_hash_row(&ended->hash, key_of_ended(owner));

	if (!sum->begun)
		ended->size += size_of(owners, owner);
	sum->begun = true;
	conversation_add(sum, part);
	sum->last_ns = MAX(sum->last_ns, part->last_ns);
	tcp_counts_add(flow_hash_tcp(&ended->hash, sum), tcp);
}

static int larger_first(const void *left, const void *right)
{
	const struct ended_row *a = left, *b = right;
	uint64_t of_a = total_bytes(&a->row, IN) + total_bytes(&a->row, OUT);
	uint64_t of_b = total_bytes(&b->row, IN) + total_bytes(&b->row, OUT);

	return (of_a < of_b) - (of_a > of_b);
}

enum loss { LOSE_PID, LOSE_OWNER };

/* The largest rows stay as they are, up to this size. */
static void merge_smallest(struct ended_totals *ended, const struct owner_table *owners,
			   size_t kept_size, enum loss loss)
{
	struct ended_row *end = ended->sorted + ended->hash.count;

	for (uint32_t i = 0; i < ended->hash.count; i++)
		ended->sorted[i] = (struct ended_row){ ended->hash.rows[i], ended->hash.tcp[i] };
	qsort(ended->sorted, ended->hash.count, sizeof(*ended->sorted), larger_first);
	flow_hash_keep(&ended->hash, 0);
	ended->size = 0;
	for (const struct ended_row *next = ended->sorted; next < end; next++) {
		uint32_t owner = next->row.key.owner;

		if (owner && ended->size + size_of(owners, owner) > kept_size)
			owner = loss == LOSE_PID ? owners->entries[owner]->without_pid : 0;
		add_to_owner(ended, owners, owner, &next->row, &next->tcp);
	}
}

void ended_totals_add(struct ended_totals *ended, const struct owner_table *owners,
		      const struct conversation *connection, const struct ipring_tcp_counts *tcp)
{
	add_to_owner(ended, owners, connection->key.owner, connection, tcp);
	if (ended->size <= size_max(owners))
		return;
	merge_smallest(ended, owners, size_max(owners) / 4, LOSE_PID);
	merge_smallest(ended, owners, size_max(owners) / 4 * 3, LOSE_OWNER);
}
