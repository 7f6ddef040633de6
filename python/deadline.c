// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "deadline.h"

#include <errno.h>
#include <sys/param.h>
#include <unistd.h>

#include "macros.h"
#include "thread.h"

/* Thirty years, in place of infinity. */
#define SECONDS_MAX 1e9

void deadline_set(struct deadline *deadline, struct ipring *capture, double seconds)
{
	struct timespec now;
	uint64_t ns;

	clock_gettime(CLOCK_MONOTONIC, &now);
	ns = now.tv_nsec + (uint64_t)(MIN(seconds, SECONDS_MAX) * NS_PER_SEC);
	deadline->at.tv_sec = now.tv_sec + (time_t)(ns / NS_PER_SEC);
	deadline->at.tv_nsec = (long)(ns % NS_PER_SEC);
	deadline->capture = capture;
}

static void *stop_on_time(void *ctx)
{
	struct deadline *deadline = ctx;

	while (sem_clockwait(&deadline->cancelled, CLOCK_MONOTONIC, &deadline->at)) {
		if (errno != EINTR) {
			ipring_stop(deadline->capture);
			break;
		}
	}
	return NULL;
}

int deadline_watch(struct deadline *deadline)
{
	int err;

	if (!deadline->capture)
		return 0;
	sem_init(&deadline->cancelled, false, 0);
	err = thread_start(&deadline->thread, stop_on_time, deadline);
	deadline->watcher = err ? 0 : getpid();
	return err;
}

void deadline_cancel(struct deadline *deadline)
{
	if (deadline->watcher == getpid()) {
		sem_post(&deadline->cancelled);
		pthread_join(deadline->thread, NULL);
	}
	*deadline = (struct deadline){ 0 };
}
