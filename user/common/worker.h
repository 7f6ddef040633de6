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

/* The first call starts the thread, so privileges must be gone by then. Silent if that fails. */
int worker_wake(struct worker *worker, void (*work)(void *ctx), void *ctx);

/* If it is idle, what the work function wrote may be read without a lock. */
static inline bool worker_is_idle(const struct worker *worker)
{
	return worker->done == worker->asked;
}

/* Waits until the work is done, and ends the thread, if there is one. */
void worker_finish(struct worker *worker);
/* The same, but returns false after this time, and the thread then lives on. */
bool worker_finish_within(struct worker *worker, unsigned int ms);
