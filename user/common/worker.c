// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "worker.h"

#include "macros.h"
#include "thread.h"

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
		err = thread_start(&worker->thread, run, worker);
		if (err)
			return err;
		worker->started = true;
	}
	worker->asked++;
	sem_post(&worker->wake);
	return 0;
}

/* until may be NULL. */
static bool finish(struct worker *worker, const struct timespec *until)
{
	if (!worker->started)
		return true;
	worker->ending = true;
	sem_post(&worker->wake);
	worker->started =
		until ? pthread_clockjoin_np(worker->thread, NULL, CLOCK_MONOTONIC, until) :
			pthread_join(worker->thread, NULL);
	return !worker->started;
}

void worker_finish(struct worker *worker)
{
	finish(worker, NULL);
}

bool worker_finish_within(struct worker *worker, unsigned int ms)
{
	struct timespec now;
	unsigned long long ns;

	clock_gettime(CLOCK_MONOTONIC, &now);
	ns = now.tv_nsec + ms * NS_PER_MS;
	return finish(worker, &(struct timespec){ now.tv_sec + (time_t)(ns / NS_PER_SEC),
						  (long)(ns % NS_PER_SEC) });
}
