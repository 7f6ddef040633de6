/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * A thread that does slow work beside the reader, which never waits for it until the end. The work
 * function does all that is to be done, and runs once more if it was woken meanwhile.
 */
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>

/* Starts as zeros. */
struct worker {
	void (*work)(void *ctx);
	void *ctx;
	pthread_t thread;
	bool started;
	sem_t wake;
	atomic_uint asked, done; /* calls of worker_wake(), and how many of them are served */
	atomic_bool ending;
};

/* The thread gets no signals. Start it after privileges are gone, since each has its own. */
int worker_start(pthread_t *thread, void *(*run)(void *ctx), void *ctx);

/* The first call starts the thread, so privileges must be gone by then. Only that can fail. */
int worker_wake(struct worker *worker, void (*work)(void *ctx), void *ctx);

/* If it is idle, what the work function wrote may be read without a lock. */
static inline bool worker_is_idle(const struct worker *worker)
{
	return worker->done == worker->asked;
}

/*
 * Waits until the work is done, and ends the thread. A notice, unless NULL, is said if that takes a
 * while, and a stop signal after it ends the wait: this then returns false, and the thread lives
 * on.
 */
bool worker_finish(struct worker *worker, const char *notice);
