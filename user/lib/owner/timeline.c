// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "timeline.h"

#include <stdlib.h>
#include <string.h>

static void forget_before(struct timeline *timeline, uint64_t boot_ns, holder_release release)
{
	uint32_t begun = timeline_begun(timeline, boot_ns), ended = begun ? begun - 1 : 0;

	for (uint32_t i = 0; i < ended; i++)
		release(timeline->spans[i].holder);
	timeline->count -= ended;
	memmove(timeline->spans, timeline->spans + ended, timeline->count * sizeof(struct span));
}

/* Leaves at least half of the room free, so that forgetting takes constant time for each span. */
static bool make_room(struct timeline *timeline, uint64_t forget_ns, holder_release release)
{
	struct span *spans;

	forget_before(timeline, forget_ns, release);
	if (timeline->count <= timeline->capacity / 2)
		return true;
	spans = calloc(2UL * timeline->capacity, sizeof(*spans));
	if (!spans)
		return false;
	memcpy(spans, timeline->spans, timeline->count * sizeof(*spans));
	if (timeline->spans != &timeline->only)
		free(timeline->spans);
	timeline->spans = spans;
	timeline->capacity *= 2;
	return true;
}

bool timeline_add(struct timeline *timeline, struct span span, uint64_t forget_ns,
		  holder_release release)
{
	const struct span *last = timeline_last(timeline);

	if (!last) {
		timeline->spans = &timeline->only;
		timeline->capacity = 1;
	} else if (span.since_ns < last->since_ns) {
		span.since_ns = last->since_ns;
	}
	if (timeline->count == timeline->capacity && !make_room(timeline, forget_ns, release)) {
		release(span.holder);
		return false;
	}
	timeline->spans[timeline->count++] = span;
	return true;
}

void timeline_free(struct timeline *timeline, holder_release release)
{
	for (uint32_t i = 0; i < timeline->count; i++)
		release(timeline->spans[i].holder);
	if (timeline->spans != &timeline->only)
		free(timeline->spans);
}
