// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "pool.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "write/huge_page.h"

/* Memory is given up a page at a time, so one page must be a small part of it. */
#define PAGES_MIN 16
#define WAIT_NS	  (100 * NS_PER_MS)

void pool_init(struct pool *pool, size_t limit)
{
	*pool = (struct pool){ .limit = limit,
			       .page_size = MIN(limit / PAGES_MIN / CACHE_LINE * CACHE_LINE,
						HUGE_PAGE_SIZE),
			       .lock = PTHREAD_MUTEX_INITIALIZER,
			       .released = PTHREAD_COND_INITIALIZER };
	STAILQ_INIT(&pool->spare);
}

size_t pool_page_size(const struct pool *pool, size_t room)
{
	return MAX(pool->page_size, roundup(sizeof(struct page) + room, CACHE_LINE));
}

static struct page *allocate(struct pool *pool, size_t size)
{
	struct page *page = size == HUGE_PAGE_SIZE ? (void *)huge_page_map(size) :
						     aligned_alloc(CACHE_LINE, size);

	if (!page)
		return NULL;
	page->size = size;
	pool->allocated += size;
	return page;
}

static void deallocate(struct pool *pool, struct page *page)
{
	pool->allocated -= page->size;
	if (page->size == HUGE_PAGE_SIZE)
		munmap(page, page->size);
	else
		free(page);
}

int pool_reserve(struct pool *pool)
{
	while (pool->allocated + pool->page_size <= pool->limit) {
		struct page *page = allocate(pool, pool->page_size);

		if (!page)
			return -ENOMEM;
		memset(page->entries, 0, page->size - sizeof(*page));
		STAILQ_INSERT_HEAD(&pool->spare, page, next);
	}
	return 0;
}

/* A page of an unusual size takes the place of as few spare ones as it needs. */
static int try_to_take(struct pool *pool, size_t size, struct page **page)
{
	while ((*page = STAILQ_FIRST(&pool->spare))) {
		if (size != pool->page_size && pool->allocated + size <= pool->limit)
			break;
		STAILQ_REMOVE_HEAD(&pool->spare, next);
		if ((*page)->size == size)
			return 0;
		deallocate(pool, *page);
	}
	if (pool->allocated + size > pool->limit)
		return -EAGAIN;
	*page = allocate(pool, size);
	return *page ? 0 : -ENOMEM;
}

int pool_take(struct pool *pool, size_t size, bool wait, struct page **page)
{
	int err;

	pthread_mutex_lock(&pool->lock);
	err = try_to_take(pool, size, page);
	if (err == -EAGAIN && wait) {
		struct timespec until = timespec_of(monotonic_ns() + WAIT_NS);

		pthread_cond_clockwait(&pool->released, &pool->lock, CLOCK_MONOTONIC, &until);
	}
	if (!err)
		(*page)->users = 1;
	pthread_mutex_unlock(&pool->lock);
	return err;
}

void pool_share(struct pool *pool, struct page *page)
{
	pthread_mutex_lock(&pool->lock);
	page->users++;
	pthread_mutex_unlock(&pool->lock);
}

void pool_release(struct pool *pool, struct page *page)
{
	pthread_mutex_lock(&pool->lock);
	if (!--page->users) {
		STAILQ_INSERT_HEAD(&pool->spare, page, next);
		pthread_cond_signal(&pool->released);
	}
	pthread_mutex_unlock(&pool->lock);
}

void pool_free(struct pool *pool)
{
	struct page *page;

	while ((page = STAILQ_FIRST(&pool->spare))) {
		STAILQ_REMOVE_HEAD(&pool->spare, next);
		deallocate(pool, page);
	}
}
