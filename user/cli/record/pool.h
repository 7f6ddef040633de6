/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The flight recorder's memory: pages that the reader fills and the dump's thread gives back. */
#include <pthread.h>
#include <stdalign.h>
#include <sys/queue.h>

#include "cli.h"

struct page {
	STAILQ_ENTRY(page) next; /* in the window, or among the spare ones */
	size_t size;		 /* with this head */
	unsigned int users;	 /* under the pool's lock */

	/* The window's: the entries that it has not handed over, and the latest time of any. */
	char *first, *end;
	uint64_t latest_ns;

	alignas(CACHE_LINE) char entries[];
};

struct pool {
	size_t limit, page_size;
	pthread_mutex_t lock;
	pthread_cond_t released;
	size_t allocated;
	STAILQ_HEAD(, page) spare;
};

void pool_init(struct pool *pool, size_t limit);
/*
 * Takes all of the memory now. The first use of a page costs the kernel many times what filling it
 * does, and would otherwise hold up the reader just when a burst comes. Silent.
 */
int pool_reserve(struct pool *pool);
/* No page may be in use. */
void pool_free(struct pool *pool);

/* The size of the page that has room for this many bytes. It may be above the limit. */
size_t pool_page_size(const struct pool *pool, size_t room);

/*
 * Takes a page for one user. Silent. If the limit is reached, it returns -EAGAIN; with wait, only
 * after a release or a moment, so that the caller can look for signals before it tries again.
 */
int pool_take(struct pool *pool, size_t size, bool wait, struct page **page);
void pool_share(struct pool *pool, struct page *page);
void pool_release(struct pool *pool, struct page *page);
