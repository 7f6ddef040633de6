// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "waiting.h"

#include "messages.h"
#include "signals.h"

/* Also long enough for two signals that were sent as one request to have arrived. */
#define STEP_MS 200

bool wait_for_worker(struct worker *worker, const char *notice)
{
	unsigned int stops;

	if (worker_finish_within(worker, STEP_MS))
		return true;
	stops = signals_stop_count();
	say("%s", notice);
	while (!worker_finish_within(worker, STEP_MS))
		if (signals_stop_count() != stops)
			return false;
	return true;
}
