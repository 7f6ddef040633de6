// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "worker.h"

#include <string.h>

#include "clock.h"
#include "messages.h"
#include "signals.h"
#include "thread.h"

/* Also long enough for two signals that were sent as one request to have arrived. */
#define JOIN_STEP_NS (200 * NS_PER_MS)

int worker_start(pthread_t *thread, void *(*run)(void *ctx), void *ctx)
{
	int err = thread_start(thread, run, ctx);

	return err ? failure(err, "cannot start a thread: %s", strerror(-err)) : 0;
}

static void *run(void *ctx)
{
	struct worker *worker = ctx;

	for (bool ending = false; !ending;) {
		unsigned int asked;

		sem_wait(&worker->wake);
		/* In this order, so that work which was asked for before the end is done. */
		ending = worker->ending;
		asked = worker->asked;
		if (asked != worker->done)
			worker->work(worker->ctx);
		worker->done = asked;
	}
	return NULL;
}

int worker_wake(struct worker *worker, void (*work)(void *ctx), void *ctx)
{
	if (!worker->started) {
		int err;

		*worker = (struct worker){ .work = work, .ctx = ctx };
		sem_init(&worker->wake, 0, 0);
		err = worker_start(&worker->thread, run, worker);
		if (err)
			return err;
		worker->started = true;
	}
	worker->asked++;
	sem_post(&worker->wake);
	return 0;
}

static bool ends_soon(pthread_t thread)
{
	struct timespec until = timespec_of(monotonic_ns() + JOIN_STEP_NS);

	return !pthread_clockjoin_np(thread, NULL, CLOCK_MONOTONIC, &until);
}

static bool join_unless_stopped(pthread_t thread, const char *notice)
{
	unsigned int stops;

	if (ends_soon(thread))
		return true;
	stops = signals_stop_count();
	say("%s", notice);
	while (!ends_soon(thread))
		if (signals_stop_count() != stops)
			return false;
	return true;
}

bool worker_finish(struct worker *worker, const char *notice)
{
	if (!worker->started)
		return true;
	worker->ending = true;
	sem_post(&worker->wake);
	if (!notice)
		pthread_join(worker->thread, NULL);
	else if (!join_unless_stopped(worker->thread, notice))
		return false;
	worker->started = false;
	return true;
}
