// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "join_tables.h"

#include <stdlib.h>
#include <string.h>

static void forget_before(struct history *history, uint64_t boot_ns, holder_release release)
{
	uint32_t begun = history_begun(history, boot_ns), ended = begun ? begun - 1 : 0;

	for (uint32_t i = 0; i < ended; i++)
		release(history->periods[i].holder);
	history->count -= ended;
	memmove(history->periods, history->periods + ended, history->count * sizeof(struct period));
}

/* Leaves at least half of the room free, so that forgetting takes constant time for each period. */
static bool make_room(struct history *history, uint64_t forget_ns, holder_release release)
{
	struct period *periods;

	forget_before(history, forget_ns, release);
	if (history->count <= history->capacity / 2)
		return true;
	periods = calloc(2UL * history->capacity, sizeof(*periods));
	if (!periods)
		return false;
	memcpy(periods, history->periods, history->count * sizeof(*periods));
	if (history->periods != &history->only)
		free(history->periods);
	history->periods = periods;
	history->capacity *= 2;
	return true;
}

bool history_add(struct history *history, struct period period, uint64_t forget_ns,
		 holder_release release)
{
	const struct period *last = history_last(history);

	if (!last) {
		history->periods = &history->only;
		history->capacity = 1;
	} else if (period.since_ns < last->since_ns) {
		period.since_ns = last->since_ns;
	}
	if (history->count == history->capacity && !make_room(history, forget_ns, release)) {
		release(period.holder);
		return false;
	}
	history->periods[history->count++] = period;
	return true;
}

void history_free(struct history *history, holder_release release)
{
	for (uint32_t i = 0; i < history->count; i++)
		release(history->periods[i].holder);
	if (history->periods != &history->only)
		free(history->periods);
}
