// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "storage.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static void *map_huge_pages(size_t size)
{
	char *area = mmap(NULL, size + HUGE_PAGE_SIZE, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	size_t before = -(uintptr_t)area % HUGE_PAGE_SIZE;

	if (area == MAP_FAILED)
		return NULL;
	/* Keep only the part that is aligned. */
	if (before)
		munmap(area, before);
	munmap(area + before + size, HUGE_PAGE_SIZE - before);
	madvise(area + before, size, MADV_HUGEPAGE);
	return area + before;
}

static struct chunk *allocate(struct chunks *chunks, size_t size)
{
	struct chunk *chunk;

	if (chunks->allocated + size > chunks->limit)
		return NULL;
	chunk = size % HUGE_PAGE_SIZE ? aligned_alloc(CACHE_LINE, size) : map_huge_pages(size);
	if (!chunk)
		return NULL;
	chunk->size = size;
	chunks->allocated += size;
	return chunk;
}

static void deallocate(struct chunks *chunks, struct chunk *chunk)
{
	chunks->allocated -= chunk->size;
	if (chunk->size % HUGE_PAGE_SIZE)
		free(chunk);
	else
		munmap(chunk, chunk->size);
}

static struct chunk *take_spare(struct chunks *chunks)
{
	struct chunk *chunk = TAILQ_FIRST(&chunks->spare);

	if (chunk)
		TAILQ_REMOVE(&chunks->spare, chunk, next);
	return chunk;
}

bool chunks_shrink(struct chunks *chunks)
{
	struct chunk *chunk = take_spare(chunks);

	if (!chunk)
		return false;
	deallocate(chunks, chunk);
	return true;
}

struct chunk *chunk_take(struct chunks *chunks, size_t size)
{
	if (size == chunks->chunk_size && !TAILQ_EMPTY(&chunks->spare))
		return take_spare(chunks);
	while (chunks->allocated + size > chunks->limit && chunks_shrink(chunks))
		;
	return allocate(chunks, size);
}

void chunk_put(struct chunks *chunks, struct chunk *chunk)
{
	if (chunk->size == chunks->chunk_size)
		TAILQ_INSERT_HEAD(&chunks->spare, chunk, next);
	else
		deallocate(chunks, chunk);
}

bool chunks_reserve(struct chunks *chunks)
{
	struct chunk *chunk;

	while ((chunk = allocate(chunks, chunks->chunk_size))) {
		memset(chunk->data, 0, chunk->size - sizeof(*chunk));
		chunk_put(chunks, chunk);
	}
	return chunks->allocated + chunks->chunk_size > chunks->limit;
}

void chunks_init(struct chunks *chunks, size_t limit, size_t chunk_size)
{
	*chunks = (struct chunks){ .limit = limit, .chunk_size = chunk_size };
	TAILQ_INIT(&chunks->spare);
}

void chunks_free(struct chunks *chunks)
{
	while (chunks_shrink(chunks))
		;
}
