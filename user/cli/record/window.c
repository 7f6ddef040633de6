// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * A packet's block is finished but for what depends on the file that it goes into: the interface's
 * id, and the owner's comments. An interface or an owner may be gone by then, so each chunk has
 * copies. They lie in notes, which are blocks that no file gets. Until it is written, a block's
 * interface id is the offset of that note in the chunk.
 */
#include "window.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "array.h"
#include "owner_copy.h"
#include "pcapng.h"

/* Memory is given up a chunk at a time, so one chunk must be a small part of it. */
#define CHUNKS_MIN 16
/* This part of the memory is kept free, for the packets that come while a dump gets under way. */
#define RESERVE_DIVISOR 8

enum note_type {
	NOTE_COPY = 0x40000000, /* a struct interface_note, or what owner_copy() makes */
	NOTE_OWNED,		/* about the packet that follows */
	NOTE_DROPS,
};

struct block {
	uint32_t type, len;
	union {
		struct {
			uint32_t interface, time_high, time_low;
		} packet;
		struct {
			uint64_t connection;
			uint32_t owner; /* the offset of its copy */
			bool from_owner;
		} owned;
		struct {
			uint64_t time_ns, count;
		} drops;
	};
} __attribute__((aligned(BLOCK_ALIGNMENT)));

#define BLOCK_HEAD_LEN offsetof(struct block, packet)

struct interface_note {
	int64_t clock_offset;
	struct ipring_interface iface;
	char name[];
};

static uint64_t position_of(const struct chunk *chunk, const char *at)
{
	return chunk->position + (at - (const char *)chunk);
}

uint64_t window_position(const struct window *window)
{
	return window->newest ? position_of(window->newest, window->cursor) : window->end;
}

static void release(struct window *window, struct chunk *chunk)
{
	TAILQ_REMOVE(&window->held, chunk, next);
	chunk_put(&window->chunks, chunk);
}

/* Returns the oldest chunk that no incident needs, or NULL, and the size of all such. */
static struct chunk *oldest_unowed(const struct window *window, size_t *bytes)
{
	struct chunk *chunk = TAILQ_FIRST(&window->held);

	while (chunk && MAX(chunk->position, window->read) < window->owed)
		chunk = TAILQ_NEXT(chunk, next);
	*bytes = chunk ? window->end - MAX(chunk->position, window->given_up) : 0;
	return chunk;
}

/* Gives up what is too old, and then as much as it must. */
static struct chunk *take_chunk(struct window *window, size_t size, uint64_t now_ns)
{
	size_t most = window->chunks.limit - window->chunks.limit / RESERVE_DIVISOR;

	for (;;) {
		size_t bytes;
		struct chunk *oldest = oldest_unowed(window, &bytes), *chunk;
		bool expired =
			oldest && oldest->latest_ns < now_ns - MIN(now_ns, window->before_ns);

		if (!oldest || (!expired && bytes + size <= most)) {
			chunk = chunk_take(&window->chunks, size);
			if (chunk || !oldest)
				return chunk;
		}
		if (!expired && position_of(oldest, oldest->end) > window->owed)
			window->evicted_ns = MAX(window->evicted_ns, oldest->latest_ns);
		window->given_up = MAX(window->given_up, oldest->position + oldest->size);
		release(window, oldest);
	}
}

static int make_room(struct window *window, size_t room, uint64_t now_ns)
{
	size_t size = roundup(sizeof(struct chunk) + room, CACHE_LINE);
	struct chunk *chunk = window->newest;

	if (room <= (size_t)(window->limit - window->cursor))
		return 0;
	if (size > window->chunks.limit)
		return -EMSGSIZE;
	if (chunk) {
		chunk->end = window->cursor;
		chunk->latest_ns = window->latest_ns;
	}
	window->cursor = window->limit = NULL;
	window->generation++;
	window->newest = chunk = take_chunk(window, MAX(size, window->chunks.chunk_size), now_ns);
	if (!chunk)
		return TAILQ_EMPTY(&window->held) ? -ENOMEM : -EAGAIN;
	TAILQ_INSERT_TAIL(&window->held, chunk, next);
	chunk->position = window->end;
	window->end += chunk->size;
	window->cursor = chunk->data;
	window->limit = (char *)chunk + chunk->size;
	window->latest_ns = 0;
	return 0;
}

/*
 * There must be room. A chunk is not read again for seconds, if ever. Where the CPU can, these
 * stores pass by its cache, which saves fetching the old contents.
 */
static inline void append(struct window *window, const struct block *block)
{
	size_t len = roundup(block->len, BLOCK_ALIGNMENT);
	char *to = window->cursor;

	window->cursor += len;
#ifdef __SSE2__
#pragma GCC unroll 4
	for (size_t i = 0; i < len / sizeof(__m128i); i++)
		_mm_stream_si128((__m128i *)to + i, _mm_load_si128((const __m128i *)block + i));
#else
	memcpy(to, block, len);
#endif
}

static inline bool is_noted(const struct window *window, const struct noted *noted, uint64_t serial)
{
	return noted->serial == serial && noted->generation == window->generation;
}

/* Returns where the copy goes. */
static void *add_copy(struct window *window, struct noted *noted, uint64_t serial, size_t len)
{
	struct block *note = (struct block *)window->cursor;
	char *copy = window->cursor + BLOCK_HEAD_LEN;

	note->type = NOTE_COPY;
	note->len = BLOCK_HEAD_LEN + len;
	window->cursor += roundup(note->len, BLOCK_ALIGNMENT);
	*noted = (struct noted){ serial, window->generation, copy - (char *)window->newest };
	return copy;
}

static int grow_tables(struct window *window, const struct ipring_packet *packet)
{
	if (!array_reserve(window->interfaces, window->interface_count, packet->iface->slot + 1))
		return -ENOMEM;
	if (packet->owner && !window->owners)
		window->owners = calloc(NOTED_OWNERS, sizeof(*window->owners));
	return packet->owner && !window->owners ? -ENOMEM : 0;
}

static inline struct noted *noted_owner(const struct window *window,
					const struct ipring_owner *owner)
{
	return &window->owners[owner->slot % NOTED_OWNERS];
}

static inline bool is_prepared_for(const struct window *window, const struct ipring_packet *packet)
{
	const struct ipring_interface *iface = packet->iface;
	const struct ipring_owner *owner = packet->owner;

	return iface->slot < window->interface_count &&
	       is_noted(window, &window->interfaces[iface->slot], iface->serial) &&
	       (likely(!owner) ||
		(window->owners && is_noted(window, noted_owner(window, owner), owner->serial)));
}

/* Sees to the copies that the packet needs, and leaves this much room after them. */
static __attribute__((noinline)) int prepare_for(struct window *window,
						 const struct ipring_packet *packet, size_t room)
{
	const struct ipring_interface *iface = packet->iface;
	const struct ipring_owner *owner = packet->owner;
	size_t iface_len = sizeof(struct interface_note) + strlen(iface->name) + 1;
	size_t owner_len = owner ? owner_copy_size(owner) : 0;
	int err = grow_tables(window, packet);

	room += iface_len + owner_len + 2 * (BLOCK_HEAD_LEN + BLOCK_ALIGNMENT);
	if (!err)
		err = make_room(window, room, packet->time_ns - window->clock_offset);
	if (err)
		return err;
	if (!is_noted(window, &window->interfaces[iface->slot], iface->serial)) {
		struct interface_note *note = add_copy(window, &window->interfaces[iface->slot],
						       iface->serial, iface_len);

		*note = (struct interface_note){ window->clock_offset, *iface };
		note->iface.name = memcpy(note->name, iface->name, iface_len - sizeof(*note));
	}
	if (owner && !is_noted(window, noted_owner(window, owner), owner->serial))
		owner_copy(add_copy(window, noted_owner(window, owner), owner->serial, owner_len),
			   owner);
	return 0;
}

int window_add_packet(struct window *window, const struct ipring_packet *packet,
		      const char *comment)
{
	size_t room = sizeof(struct block) + packet->frame_captured + IPRING_BLOCK_OVERHEAD +
		      BLOCK_ALIGNMENT;
	struct block *block = (struct block *)window->scratch;

	if (unlikely(packet->annotation))
		room += packet->annotation->len;
	if (unlikely(packet->drop_reason))
		room += IPRING_DROP_OVERHEAD;
	if (unlikely(comment))
		room += PCAPNG_OPTION_ROOM(strlen(comment));
	if (unlikely(room > (size_t)(window->limit - window->cursor) ||
		     !is_prepared_for(window, packet))) {
		int err = prepare_for(window, packet, room);

		if (err)
			return err;
	}
	if (unlikely(packet->owner))
		append(window,
		       &(struct block){ NOTE_OWNED, sizeof(struct block),
					.owned = { packet->connection,
						   noted_owner(window, packet->owner)->offset,
						   packet->from_owner } });
	ipring_writer_encode(window->encoder, packet, comment, block);
	block->packet.interface = window->interfaces[packet->iface->slot].offset;
	append(window, block);
	window->latest_ns = MAX(window->latest_ns, packet->time_ns - window->clock_offset);
	return 0;
}

int window_add_drops(struct window *window, uint64_t time_ns, uint64_t count)
{
	int err = make_room(window, sizeof(struct block), time_ns);

	if (err)
		return err;
	append(window,
	       &(struct block){ NOTE_DROPS, sizeof(struct block), .drops = { time_ns, count } });
	window->latest_ns = MAX(window->latest_ns, time_ns);
	return 0;
}

void window_set_clock_offset(struct window *window, int64_t offset)
{
	/* The copies of interfaces have the old one. */
	window->generation += offset != window->clock_offset;
	window->clock_offset = offset;
}

/* Releases the chunks that have been read. */
static const struct block *next_block(struct window *window, uint64_t until)
{
	struct chunk *chunk;

	while ((chunk = TAILQ_FIRST(&window->held))) {
		uint64_t at = MAX(window->read, position_of(chunk, chunk->data));
		const char *end = chunk == window->newest ? window->cursor : chunk->end;
		const struct block *block;

		if (at >= position_of(chunk, end) && chunk != window->newest) {
			release(window, chunk);
			continue;
		}
		if (at >= MIN(position_of(chunk, end), until))
			break;
		block = (const struct block *)((char *)chunk + (at - chunk->position));
		window->read = at + roundup(block->len, BLOCK_ALIGNMENT);
		return block;
	}
	return NULL;
}

bool window_take(struct window *window, uint64_t until, struct held *held)
{
	struct ipring_packet *packet = &held->packet;
	const struct block *block;

	packet->owner = NULL;
	while ((block = next_block(window, until))) {
		const char *chunk = (const char *)TAILQ_FIRST(&window->held);
		const struct interface_note *note;

		switch (block->type) {
		case NOTE_OWNED:
			packet->owner = (const struct ipring_owner *)(chunk + block->owned.owner);
			packet->connection = block->owned.connection;
			packet->from_owner = block->owned.from_owner;
			break;
		case NOTE_DROPS:
			held->block = NULL;
			held->time_ns = block->drops.time_ns;
			held->drops = block->drops.count;
			return true;
		case PCAPNG_PACKET:
			note = (const struct interface_note *)(chunk + block->packet.interface);
			packet->iface = &note->iface;
			packet->time_ns =
				(uint64_t)block->packet.time_high << 32 | block->packet.time_low;
			held->time_ns = packet->time_ns - note->clock_offset;
			held->block = (const char *)block;
			held->len = block->len;
			return true;
		default:
			break;
		}
	}
	return false;
}

void window_init(struct window *window, uint64_t before_ns, size_t memory)
{
	window->before_ns = before_ns;
	window->generation = 1;
	chunks_init(&window->chunks, memory,
		    MIN(memory / CHUNKS_MIN / CACHE_LINE * CACHE_LINE, HUGE_PAGE_SIZE));
	TAILQ_INIT(&window->held);
}

void window_free(struct window *window)
{
	while (!TAILQ_EMPTY(&window->held))
		release(window, TAILQ_FIRST(&window->held));
	chunks_free(&window->chunks);
	free(window->interfaces);
	free(window->owners);
}
