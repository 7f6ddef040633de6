/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Large pieces of memory for pcapng blocks, within a bound. There is no lock. */
#include <stdalign.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

#include "macros.h"

/* A chunk of a multiple of this size gets huge pages, which a disk takes in large pieces. */
#define HUGE_PAGE_SIZE (2 << 20)

struct chunk {
	TAILQ_ENTRY(chunk) next;
	size_t size; /* with this head */

	/* For a user that keeps chunks in a list. */
	char *end;	    /* of the blocks */
	uint64_t position;  /* the sum of the sizes of all chunks before */
	uint64_t latest_ns; /* of any block */

	alignas(CACHE_LINE) char data[];
};

TAILQ_HEAD(chunk_list, chunk);

struct chunks {
	size_t limit, chunk_size, allocated;
	struct chunk_list spare; /* last used first, since that one is in the CPU's cache */
};

void chunks_init(struct chunks *chunks, size_t limit, size_t chunk_size);
/* No chunk may be in use. */
void chunks_free(struct chunks *chunks);

/* Returns NULL at the limit, or if memory is short. size is at least the usual chunk_size. */
struct chunk *chunk_take(struct chunks *chunks, size_t size);
void chunk_put(struct chunks *chunks, struct chunk *chunk);

/*
 * Takes all of the memory now. The first use of a page costs the kernel many times what filling it
 * does, and would otherwise hold up the reader just when a burst comes.
 */
bool chunks_reserve(struct chunks *chunks);
/* Gives one spare chunk back to the system. Returns false if there is none. */
bool chunks_shrink(struct chunks *chunks);
