/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Stops a capture on time from a thread of its own, whatever the interpreter is busy with. */
#include <ipring.h>
#include <pthread.h>
#include <semaphore.h>
#include <time.h>

/* Zeroed, it is not set, and the calls below but deadline_set() do nothing. */
struct deadline {
	struct timespec at;
	struct ipring *capture;
	pthread_t thread;
	sem_t cancelled;
	pid_t watcher; /* the process that has the thread, or 0 */
};

void deadline_set(struct deadline *deadline, struct ipring *capture, double seconds);
/* Starts the thread in this process. Returns a negative errno on failure. */
int deadline_watch(struct deadline *deadline);
/* Once this returns, the thread no longer touches the capture. */
void deadline_cancel(struct deadline *deadline);
