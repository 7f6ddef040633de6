/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * A queue of bursts, and a thread that sends them with pauses between. UDP has no flow control, so
 * a whole interval sent at once would overflow the collector's socket buffer.
 */
#include "collector.h"
#include "worker.h"

struct pacer {
	struct collector *collector;
	uint64_t interval_ns; /* 0 for a file, whose reading waits for room in the queue */
	unsigned int queue_max;
	struct worker worker;
	uint64_t due_ns;      /* when the worker may send the next burst */
	pthread_mutex_t lock; /* for all that follows */
	pthread_cond_t taken;
	struct burst *first, *last;
	unsigned int queued;
	uint64_t pause_ns;   /* after a full burst */
	uint64_t give_up_ns; /* NEVER, until the end */
};

/* The queue takes at most memory bytes. */
int pacer_start(struct pacer *pacer, struct collector *collector, uint64_t interval_ns,
		size_t memory);

/* Takes the burst, which is from malloc(). Live, one that finds the queue full is lost. */
void pacer_add(struct pacer *pacer, struct burst *burst);

/* Sends what is queued, in a time that grows with it, and counts the rest as lost. */
void pacer_finish(struct pacer *pacer);
