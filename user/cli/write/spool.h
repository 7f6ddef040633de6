/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * Keeps the file system off the reader's path. The reader makes its blocks right in a bounded queue
 * of chunks. A thread writes them, and also closes, removes and creates the files of a series. The
 * reader waits only when the queue is full.
 */
#include "destination.h"
#include "run/output.h"

struct spool;

/*
 * Opens the output on the destination's first file. From each flush until the next
 * spool_wait(), the destination belongs to the thread.
 * A failure to write stops the capture.
 */
int spool_open(struct spool **result, struct output *output, struct destination *destination,
	       struct ipring *capture, const struct ipring_options *source);

/*
 * What follows goes to the next file of the series. It must begin with a section block, whose
 * comment the thread replaces with the file's mark.
 */
void spool_rotate(struct spool *spool, uint64_t period_start_ns);

/* Waits until all that was flushed is written, and gives the output its error and lost count. */
void spool_wait(struct spool *spool);

/* Call spool_wait() first, and while the capture is open. Accepts NULL. */
void spool_close(struct spool *spool);
