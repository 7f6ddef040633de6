// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "direction_guess.h"

/* Ids have 32 bits at most. */
#define ANY_ID UINT64_MAX

static uint64_t hash_of(const struct ipring_packet *fragment, uint64_t id)
{
	size_t len = fragment->family == AF_INET6 ? 16 : 4;
	const union key_address src = key_address_from(fragment->src, len),
				dst = key_address_from(fragment->dst, len);
	const uint64_t words[] = { src.words[0], src.words[1], dst.words[0], dst.words[1], id };

	return hash_words(words, ARRAY_SIZE(words));
}

enum ipring_direction direction_of_fragment(struct first_fragments *firsts,
					    const struct ipring_packet *fragment,
					    enum ipring_direction guess)
{
	/* One that comes before its own first goes as the last datagram between its hosts did. */
	const uint64_t ids[] = { fragment->id, ANY_ID };

	for (size_t i = 0; i < ARRAY_SIZE(ids); i++) {
		uint64_t hash = hash_of(fragment, ids[i]);
		struct first_fragment *first = &firsts->by_hash[hash >> (64 - FIRST_FRAGMENT_BITS)];

		if (!fragment->fragment_offset)
			*first = (struct first_fragment){ hash, guess };
		else if (first->hash == hash && first->direction)
			return first->direction;
	}
	return guess;
}
