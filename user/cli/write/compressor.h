/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Compresses the finished files of a series, oldest first, on a thread of its own. */
#include <sys/queue.h>
#include <sys/stat.h>

#include "resolve.h"
#include "worker.h"
#include "writer_options.h"

struct compressor {
	const struct writer_options *options;
	const struct trust *trust;
	bool source_can_wait; /* as a file can, so there need be no backlog */
	struct worker worker;
	bool told_of_backlog;
	uint64_t passed_over; /* files, because the backlog was full */

	pthread_mutex_t lock;
	pthread_cond_t changed;
	TAILQ_HEAD(jobs, job) waiting, done;
	struct job *current;
	uint64_t waiting_count, waiting_bytes;
	int err;
	atomic_bool cancelled; /* the current job */
};

void compressor_init(struct compressor *compressor, const struct writer_options *options,
		     const struct trust *trust, bool source_can_wait);

/* ctx comes back from compressor_take_done(), unless it is NULL. Silent about memory. */
int compressor_add(struct compressor *compressor, const char *path, uint64_t sequence,
		   uint64_t bytes, void *ctx);

/* From now on the file of this ctx stays as it is, though it may be among those that are done. */
void compressor_withdraw(struct compressor *compressor, const void *ctx);

/* Returns the ctx of a file that has been replaced, with the new one's status, or NULL. */
void *compressor_take_done(struct compressor *compressor, struct stat *status);

/* If the source can wait, waits until nothing is left to do. */
void compressor_catch_up(struct compressor *compressor);

/* Waits for the backlog, unless a signal comes. Returns the first error, which has been said. */
int compressor_finish(struct compressor *compressor);

/* Leaves the backlog to the next run. Accepts a zeroed compressor. */
void compressor_free(struct compressor *compressor);
