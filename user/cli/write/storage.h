/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The queue of blocks that wait for the disk, and the writing of them. */
#include <stdalign.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

#include "cli.h"
#include "macros.h"
#include "run/run.h"

/* chunk.c: large pieces of memory for pcapng blocks, within a bound. There is no lock. */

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

/*
 * disk.c: appends to a file: directly where the disk keeps up, which takes a fraction of the CPU,
 * and otherwise through the page cache. The file never holds anything but what was appended.
 */

/* Less than this is cheaper to copy than to wait for. */
#define DISK_DIRECT_MIN (64 << 10)

struct disk {
	int fd;
	uint64_t size;	     /* of the file */
	bool may_be_direct;  /* the descriptor is ours alone, and the file system has not refused */
	bool is_direct;	     /* O_DIRECT is set */
	uint64_t latency_ns; /* within which data should be readable */

	/* What the disk has shown of its speed. This outlasts a file. */
	size_t direct_len;	   /* the most to write at once */
	unsigned int quick_writes; /* since the last slow one */
	uint64_t resume_ns;
	unsigned int slow_writes; /* in close succession */
};

void disk_init(struct disk *disk, uint64_t latency_ns);

/* Goes on with an empty file. Other processes would feel O_DIRECT on a shared descriptor. */
void disk_begin_file(struct disk *disk, int fd, bool shared);

/* Direct I/O needs each byte at the same place in its page of memory as in its page of the file. */
size_t disk_page_size(void);

/*
 * Appends bytes that were due at the monotonic_ns() of due_ns. After a failure,
 * disk->size tells how far it came. Silent.
 */
int disk_append(struct disk *disk, const char *bytes, size_t len, uint64_t due_ns);

/* Takes back the last bytes. Silent. */
int disk_retract(struct disk *disk, size_t len);

/*
 * write_queue.c: keeps the file system off the reader's path. The reader makes its blocks right in
 * a bounded queue of chunks, and a thread writes them. The reader waits only when the queue is
 * full.
 */

/* A live capture must outlast a stall of the disk. A source that can wait needs little. */
#define WRITE_QUEUE_MEMORY_LIVE	  (128 << 20)
#define WRITE_QUEUE_MEMORY_STORED (12 << 20)

struct write_queue;

struct write_queue_options {
	size_t memory;
	uint64_t latency_ns;	/* within which data should be readable */
	uint64_t gather_ns;	/* packets younger than this may wait for their chunk to fill */
	struct ipring *capture; /* which a failure to write stops */
	bool is_pcap;		/* the blocks are pcap's records */
	/* If set, the thread calls it before the file grows to this size. */
	void (*before_write)(void *ctx, uint64_t file_size);
	void *ctx; /* also for the steps */
};

struct write_queue_step;

/*
 * Work for the thread between two files, such as closing one and creating the next. If blocks
 * follow, it calls disk_begin_file(), and may fill in the first of them. After an error, nothing
 * more is written and no step runs.
 */
typedef int write_queue_step_fn(void *ctx, const struct write_queue_step *step, struct disk *disk,
				char *blocks);

struct write_queue_step {
	write_queue_step_fn *run;
	uint64_t values[2];
};

/* Opens the output, which needs a step before its first block. */
int write_queue_open(struct write_queue **result, struct output *output,
		     const struct write_queue_options *options);
/* Waits for all that was flushed. Call it while the capture is open. Accepts NULL. */
void write_queue_close(struct write_queue *queue);

/* The step runs just before the blocks that follow are written, so that no file is left empty. */
void write_queue_begin_file(struct write_queue *queue, const struct write_queue_step *step);
/* The step runs once all blocks so far are written. */
void write_queue_end_file(struct write_queue *queue, const struct write_queue_step *step);

/* Whether the next block might have to wait for the disk. */
bool write_queue_is_full(const struct write_queue *queue);
/* Waits at most this long, until a chunk becomes free or all is written. Returns true if all is. */
bool write_queue_wait_for(struct write_queue *queue, uint64_t timeout_ns);
/* Waits until all that was flushed is written, and gives the output its error and lost count. */
void write_queue_wait(struct write_queue *queue);
