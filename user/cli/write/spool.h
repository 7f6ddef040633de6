/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * Keeps the file system off the reader's path. The reader makes its blocks right in a bounded queue
 * of chunks, and a thread writes them. The reader waits only when the queue is full.
 */
#include "disk.h"
#include "run/output.h"

/* A live capture must outlast a stall of the disk. A source that can wait needs little. */
#define SPOOL_MEMORY_LIVE   (128 << 20)
#define SPOOL_MEMORY_STORED (12 << 20)

struct spool;

struct spool_options {
	size_t memory;
	uint64_t latency_ns;	/* within which data should be readable */
	struct ipring *capture; /* which a failure to write stops */
	/* If set, the thread calls it before the file grows to this size. */
	void (*before_write)(void *ctx, uint64_t file_size);
	void *ctx; /* also for the steps */
};

struct spool_step;

/*
 * Work for the thread between two files, such as closing one and creating the next. If blocks
 * follow, it calls disk_begin_file(), and may fill in the first of them. After an error, nothing
 * more is written and no step runs.
 */
typedef int spool_step_fn(void *ctx, const struct spool_step *step, struct disk *disk,
			  char *blocks);

struct spool_step {
	spool_step_fn *run;
	uint64_t values[2];
};

/* Opens the output, which needs a step before its first block. */
int spool_open(struct spool **result, struct output *output, const struct spool_options *options);
/* Waits for all that was flushed. Call it while the capture is open. Accepts NULL. */
void spool_close(struct spool *spool);

/* The step runs just before the blocks that follow are written, so that no file is left empty. */
void spool_begin_file(struct spool *spool, const struct spool_step *step);
/* The step runs once all blocks so far are written. */
void spool_end_file(struct spool *spool, const struct spool_step *step);

/* Whether the next block might have to wait for the disk. */
bool spool_is_full(const struct spool *spool);
/* Waits at most this long, until a chunk becomes free or all is written. Returns true if all is. */
bool spool_wait_for(struct spool *spool, uint64_t timeout_ns);
/* Waits until all that was flushed is written, and gives the output its error and lost count. */
void spool_wait(struct spool *spool);
