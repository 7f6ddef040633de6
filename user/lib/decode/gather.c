// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "gather.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "hash.h"
#include "hello.h"
#include "memory_bound.h"

#define PRESENT_SIZE (HELLO_MAX / 8)
#define PLACE_COST   (sizeof(struct partial_hello) + HELLO_MAX + PRESENT_SIZE)
/* That is 32 MiB when every place is full. */
#define SETS_MAX       112
#define PLACES_PER_SET 16

struct gatherer {
	uint64_t serial, given_up;
	uint32_t set_count;
	struct partial_hello places[SETS_MAX * PLACES_PER_SET];
};

struct gatherer *gatherer_new(size_t memory)
{
	struct gatherer *gatherer = calloc(1, sizeof(*gatherer));

	if (gatherer)
		gatherer->set_count = memory_fit(memory, PLACES_PER_SET * PLACE_COST, SETS_MAX);
	return gatherer;
}

void gather_finish(struct partial_hello *hello)
{
	free(hello->bytes);
	free(hello->present);
	hello->bytes = hello->present = NULL;
	hello->len = hello->size = 0;
	hello->finished = true;
}

void gatherer_free(struct gatherer *gatherer)
{
	for (size_t i = 0; gatherer && i < ARRAY_SIZE(gatherer->places); i++)
		if (gatherer->places[i].serial)
			gather_finish(&gatherer->places[i]);
	free(gatherer);
}

uint64_t stream_hash(const struct stream *stream)
{
	uint64_t words[sizeof(*stream) / sizeof(uint64_t)];

	memcpy(words, stream, sizeof(words));
	return hash_words(words, ARRAY_SIZE(words));
}

static struct partial_hello *set_of(struct gatherer *gatherer, const struct stream *stream)
{
	return &gatherer->places[hash_below(stream_hash(stream), gatherer->set_count) *
				 PLACES_PER_SET];
}

struct partial_hello *gather_find(struct gatherer *gatherer, const struct stream *stream)
{
	struct partial_hello *set = set_of(gatherer, stream);

	/* A set fills from its start. */
	for (size_t i = 0; i < PLACES_PER_SET && set[i].serial; i++)
		if (set[i].stream.sport == stream->sport &&
		    !memcmp(&set[i].stream, stream, sizeof(*stream)))
			return &set[i];
	return NULL;
}

static bool is_unfinished(const struct partial_hello *hello)
{
	return hello->awaited && !hello->finished;
}

/* A free place has the least, then come the finished hellos, and then the others by age. */
static uint64_t worth_of(const struct partial_hello *hello)
{
	return hello->serial | (uint64_t)(hello->serial && !hello->finished) << 63;
}

struct partial_hello *gather_begin(struct gatherer *gatherer, const struct stream *stream)
{
	struct partial_hello *place = gather_find(gatherer, stream);

	if (!place) {
		struct partial_hello *set = place = set_of(gatherer, stream);

		for (size_t i = 1; i < PLACES_PER_SET; i++)
			if (worth_of(&set[i]) < worth_of(place))
				place = &set[i];
	}
	gatherer->given_up += is_unfinished(place);
	gather_finish(place);
	*place = (struct partial_hello){ .stream = *stream,
					 .awaited = true,
					 .serial = ++gatherer->serial };
	return place;
}

static bool make_room(struct partial_hello *hello, uint32_t size)
{
	uint8_t *bytes;

	if (size <= hello->size)
		return true;
	bytes = realloc(hello->bytes, size);
	if (!bytes)
		return false;
	hello->bytes = bytes;
	hello->size = size;
	return true;
}

/* Pieces that come in order need no bits. */
static bool note_after_gap(struct partial_hello *hello, uint32_t start, uint32_t end)
{
	if (!hello->present)
		hello->present = calloc(1, PRESENT_SIZE);
	for (uint32_t at = start, bits; hello->present && at < end; at += bits) {
		bits = MIN(8 - at % 8, end - at);
		hello->present[at / 8] |= ((1U << bits) - 1) << at % 8;
	}
	return false;
}

void gather_skip(struct partial_hello *hello, uint32_t offset)
{
	uint32_t len = MAX(hello->len, offset);

	while (hello->present && len < hello->size && hello->present[len / 8] >> len % 8 & 1)
		len += hello->present[len / 8] == UINT8_MAX ? 8 - len % 8 : 1;
	hello->len = len;
}

bool gather_add(struct partial_hello *hello, uint64_t offset, const uint8_t *bytes, size_t len)
{
	uint32_t start, end;

	if (offset >= HELLO_MAX)
		return false;
	start = MAX(offset, hello->len);
	end = MIN(offset + len, HELLO_MAX);
	if (start >= end || !make_room(hello, end))
		return false;
	memcpy(hello->bytes + start, bytes + (start - offset), end - start);
	if (start > hello->len)
		return note_after_gap(hello, start, end);
	gather_skip(hello, end);
	return true;
}

uint64_t gather_unfinished(const struct gatherer *gatherer)
{
	uint64_t count = gatherer->given_up;

	for (size_t i = 0; i < ARRAY_SIZE(gatherer->places); i++)
		count += is_unfinished(&gatherer->places[i]);
	return count;
}
