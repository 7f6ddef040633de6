// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "flow_hash.h"

#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#define INDEX_BITS_MIN 10
#define SPARSENESS     4 /* buckets in the index for each row, at least */

/* Only the part that is used takes memory. */
int flow_hash_init(struct flow_hash *hash, uint32_t capacity)
{
	*hash = (struct flow_hash){ .rows = calloc(capacity, sizeof(*hash->rows)),
				    .capacity = capacity,
				    .index = calloc(2UL * SPARSENESS * capacity +
							    (1 << INDEX_BITS_MIN),
						    sizeof(*hash->index)),
				    .index_bits = INDEX_BITS_MIN };
	if (!hash->rows || !hash->index)
		return -ENOMEM;
	return getrandom(hash->seeds, sizeof(hash->seeds), 0) < 0 ? -errno : 0;
}

int flow_hash_init_tcp(struct flow_hash *hash)
{
	hash->tcp = calloc(hash->capacity, sizeof(*hash->tcp));
	return hash->tcp ? 0 : -ENOMEM;
}

void flow_hash_free(struct flow_hash *hash)
{
	free(hash->tcp);
	free(hash->rows);
	free(hash->index);
}

static void rebuild_index(struct flow_hash *hash, uint32_t room_for)
{
	hash->index_bits = INDEX_BITS_MIN;
	while (1U << hash->index_bits < SPARSENESS * room_for)
		hash->index_bits++;
	memset(hash->index, 0, sizeof(*hash->index) << hash->index_bits);
	for (uint32_t row = 0; row < hash->count; row++)
		*flow_hash_bucket(hash, &hash->rows[row].key) = row + 1;
}

void flow_hash_keep(struct flow_hash *hash, uint32_t count)
{
	/* The next interval tends to need as much room as this one did. */
	uint32_t room_for = hash->count;

	hash->count = count;
	rebuild_index(hash, room_for);
}

struct conversation *flow_hash_add(struct flow_hash *hash, uint32_t *position, struct key key)
{
	if (hash->count == hash->capacity)
		return NULL;
	hash->rows[hash->count] = (struct conversation){ .key = key };
	if (hash->tcp)
		hash->tcp[hash->count] = (struct ipring_tcp_counts){ 0 };
	*position = ++hash->count;
	if (SPARSENESS * hash->count > 1U << hash->index_bits)
		rebuild_index(hash, hash->count);
	return &hash->rows[hash->count - 1];
}
