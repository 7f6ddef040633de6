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

static bool ends_soon(pthread_t thread)
{
	struct timespec until = timespec_of(monotonic_ns() + JOIN_STEP_NS);

	return !pthread_clockjoin_np(thread, NULL, CLOCK_MONOTONIC, &until);
}

bool worker_join(pthread_t thread, const char *notice)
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
