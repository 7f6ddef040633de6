/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include <pthread.h>
#include <signal.h>

#define THREAD_STACK_SIZE (1 << 20)

/*
 * Starts a thread with every signal blocked, so that signals reach the thread that waits for
 * packets. Capabilities belong to a thread, and it gets the caller's: give up privileges first.
 * Returns 0 or a negative errno.
 */
static inline int thread_start(pthread_t *thread, void *(*run)(void *ctx), void *ctx)
{
	pthread_attr_t attributes;
	sigset_t all, before;
	int err;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	err = pthread_create(thread, &attributes, run, ctx);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	pthread_attr_destroy(&attributes);
	return -err;
}
