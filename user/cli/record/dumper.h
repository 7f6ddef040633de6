/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Writes the flight recorder's incidents on a thread of its own, so that capture goes on. */
#include <stdatomic.h>

#include "pool.h"
#include "run/consumer.h"

struct dumper {
	struct consumer writer;
	struct pool *pool;
	pthread_t thread;
	bool running;
	atomic_bool failed;    /* nothing more can be written */
	atomic_bool abandoned; /* the exit did not wait for the thread */

	pthread_mutex_t lock;
	pthread_cond_t changed;
	TAILQ_HEAD(tasks, task) tasks;
	size_t task_count;
	bool ending;

	/* The thread's, until dumper_end(). */
	uint64_t since_ns, dropped;
	uint64_t incidents, packets, packets_before_incident;
};

/* Leaves the writer for the caller to create. */
void dumper_init(struct dumper *dumper, struct pool *pool);
int dumper_start(struct dumper *dumper);

/* An incident is these three steps, the second of them any number of times. They are silent. */

/* Entries from before since_ns will be left out. trigger_ns gives a dated file its name. */
int dumper_begin_incident(struct dumper *dumper, uint64_t since_ns, uint64_t trigger_ns);
/* Shares the page until its entries from first to end are written. */
int dumper_write(struct dumper *dumper, struct page *page);
int dumper_end_incident(struct dumper *dumper);

/* Whether the reader has waited for the disk long enough: two signals have asked for the end. */
bool dumper_give_up_if_asked(struct dumper *dumper);

/* Waits for all that was asked for, and says what could not be written. */
int dumper_end(struct dumper *dumper);
