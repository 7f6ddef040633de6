// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "tunnel_ids.h"

#include <stdlib.h>

#include "flow_table.h"

#define PAIRS_PER_SET 4
#define ROWS_PER_PAIR 4
/* How far an answer's ACK may be from what the other end sent last: a large window. */
#define ACK_DISTANCE_MAX (1u << 25)

/* A conversation between two ends of a tunnel, whatever the id. */
struct tunnel_pair {
	uint64_t hash;
	uint64_t used_ns;
	uint32_t id, answer_id;
	uint32_t seq;	   /* TCP's latest under id */
	uint8_t direction; /* of the first packet; 0 in a free entry */
	enum __attribute__((packed)) { UNANSWERED, PAIRED, APART } state;
};

static bool step_in(const struct ipring_packet *packet, uint32_t flags, struct ipring_packet *inner)
{
	return ipring_inner(packet, flags, inner, sizeof(*inner)) &&
	       (inner->has & IPRING_HAS_IP || inner->family == AF_PACKET);
}

bool innermost_packet(const struct ipring_packet *packet, uint32_t flags,
		      struct ipring_packet *inner)
{
	struct ipring_packet next;

	if (!step_in(packet, flags, inner))
		return false;
	while (step_in(inner, flags, &next)) {
		if (!next.tunnel.has_id && inner->tunnel.has_id) {
			inner->tunnel.depth = next.tunnel.depth;
			next.tunnel = inner->tunnel;
		}
		*inner = next;
	}
	return true;
}

int tunnel_pairs_init(struct tunnel_pairs *pairs, uint32_t rows)
{
	pairs->set_count = rows / ROWS_PER_PAIR / PAIRS_PER_SET + 1;
	pairs->pairs = calloc(pairs->set_count, PAIRS_PER_SET * sizeof(*pairs->pairs));
	return pairs->pairs ? 0 : -ENOMEM;
}

void tunnel_pairs_free(struct tunnel_pairs *pairs)
{
	free(pairs->pairs);
}

/* The same both directions. */
static uint64_t hash_of(const struct ipring_packet *outer, const struct ipring_packet *inner)
{
	const struct key ends = key_of_ip(outer, 0);
	const struct key key =
		inner->has & IPRING_HAS_IP ? key_of_ip(inner, 0) : key_of_frame(inner, 0);
	const uint64_t words[] = {
		ends.local.words[0],  ends.local.words[1],
		ends.remote.words[0], ends.remote.words[1],
		key.local.words[0],   key.local.words[1],
		key.remote.words[0],  key.remote.words[1],
		key_ports_word(&key), outer->iface->serial << 8 | inner->tunnel.type
	};

	return hash_words(words, ARRAY_SIZE(words));
}

/* The entry that has this hash, or else the one that was used longest ago. */
static struct tunnel_pair *entry_for(const struct tunnel_pairs *pairs, uint64_t hash)
{
	struct tunnel_pair *set = &pairs->pairs[hash_below(hash, pairs->set_count) * PAIRS_PER_SET];
	struct tunnel_pair *oldest = set;

	for (struct tunnel_pair *pair = set; pair < set + PAIRS_PER_SET; pair++) {
		if (pair->hash == hash)
			return pair;
		if (pair->used_ns < oldest->used_ns)
			oldest = pair;
	}
	return oldest;
}

static bool may_answer(const struct tunnel_pair *pair, const struct ipring_packet *inner)
{
	return !(inner->has & IPRING_HAS_TCP) ||
	       (inner->tcp.flags & IPRING_TCP_ACK &&
		inner->tcp.ack - pair->seq + ACK_DISTANCE_MAX < 2 * ACK_DISTANCE_MAX);
}

uint32_t tunnel_pairs_id(struct tunnel_pairs *pairs, const struct ipring_packet *outer,
			 const struct ipring_packet *inner)
{
	uint64_t hash = hash_of(outer, inner);
	struct tunnel_pair *pair = entry_for(pairs, hash);
	uint32_t id = inner->tunnel.id;
	bool back;

	if (pair->hash != hash || !pair->direction || inner->time_ns > pair->used_ns + IDLE_MAX_NS)
		*pair = (struct tunnel_pair){ .hash = hash,
					      .id = id,
					      .direction = inner->direction };
	pair->used_ns = inner->time_ns;
	back = inner->direction != pair->direction;
	if (id == pair->id && !back) {
		pair->seq = inner->tcp.seq;
	} else if (id == pair->id || !back) {
		/* One id is used in both directions, or two in one: the ids are tenants. */
		pair->state = APART;
	} else if (pair->state == UNANSWERED && may_answer(pair, inner)) {
		pair->state = PAIRED;
		pair->answer_id = id;
	}
	return pair->state == PAIRED && id == pair->answer_id ? pair->id : id;
}
