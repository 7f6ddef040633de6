// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "deadline.h"

#include <errno.h>
#include <signal.h>
#include <sys/param.h>
#include <unistd.h>

#define NS_PER_SEC 1000000000LL
/* Thirty years, in place of infinity. */
#define SECONDS_MAX 1e9

void deadline_set(struct deadline *deadline, struct ipring *capture, double seconds)
{
	struct timespec now;
	long long ns;

	clock_gettime(CLOCK_MONOTONIC, &now);
	ns = now.tv_nsec + (long long)(MIN(seconds, SECONDS_MAX) * NS_PER_SEC);
	deadline->at.tv_sec = now.tv_sec + ns / NS_PER_SEC;
	deadline->at.tv_nsec = ns % NS_PER_SEC;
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
	sigset_t all, before;
	int cause;

	if (!deadline->capture)
		return 0;
	sem_init(&deadline->cancelled, false, 0);
	/* A signal must reach the thread that waits for packets, or Ctrl-C would not wake it. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	cause = pthread_create(&deadline->thread, NULL, stop_on_time, deadline);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	deadline->watcher = cause ? 0 : getpid();
	return -cause;
}

void deadline_cancel(struct deadline *deadline)
{
	if (deadline->watcher == getpid()) {
		sem_post(&deadline->cancelled);
		pthread_join(deadline->thread, NULL);
	}
	*deadline = (struct deadline){ 0 };
}
