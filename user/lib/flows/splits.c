// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "splits.h"

/* A split's key takes the place of a conversation's addresses, which are all hashed for IPv6. */
_Static_assert(sizeof(struct split_key) <= offsetof(struct key, local_port), "it does not fit");

void splits_add(struct flow_hash *splits, const struct conversation *row, struct split_key split,
		const struct conversation *part)
{
	struct key key = { .parts = IPRING_KEY_IPV6 };
	struct conversation *sum;

	if (row->key.parts & IPRING_KEY_OTHER)
		return;
	split.row = row->active - 1;
	memcpy(&key, &split, sizeof(split));
	sum = flow_hash_row(splits, key);
	if (sum)
		conversation_add(sum, part);
}

struct split_key split_key_of(const struct conversation *split)
{
	struct split_key key;

	memcpy(&key, &split->key, sizeof(key));
	return key;
}
