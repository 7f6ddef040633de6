/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * Keeps the file system off the reader's path. The reader makes its blocks right in a bounded queue
 * of chunks, and a thread writes them. The reader waits only when the queue is full.
 */
#include "disk.h"
#include "run/output.h"

/* A live capture must outlast a stall of the disk. A source that can wait needs little. */
#define WRITE_QUEUE_MEMORY_LIVE	  (128 << 20)
#define WRITE_QUEUE_MEMORY_STORED (12 << 20)

struct write_queue;

struct write_queue_options {
	size_t memory;
	uint64_t latency_ns;	/* within which data should be readable */
	struct ipring *capture; /* which a failure to write stops */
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
