/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Who held something, from when. Nearly always there is one holder, which takes no allocation. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* It lasts until the next one begins. */
struct span {
	uint64_t since_ns : 62;
	uint64_t how : 2; /* for the timeline's user */
	void *holder;	  /* NULL if it is not known */
};

/* Starts zeroed, and must not be moved. */
struct timeline {
	struct span *spans;
	uint32_t count, capacity;
	struct span only;
};

/* Gives up a timeline's reference to a holder. It must accept NULL. */
typedef void (*holder_release)(void *holder);

/*
 * Appends the span, no earlier than the last, and takes over its reference even if it fails for
 * lack of memory. Spans that ended before forget_ns may go.
 */
bool timeline_add(struct timeline *timeline, struct span span, uint64_t forget_ns,
		  holder_release release);
void timeline_free(struct timeline *timeline, holder_release release);

/* How many spans have begun by this time. */
static inline uint32_t timeline_begun(const struct timeline *timeline, uint64_t boot_ns)
{
	uint32_t low = 0, high = timeline->count;

	if (high == 1)
		return timeline->spans->since_ns <= boot_ns;
	while (low < high) {
		uint32_t middle = (low + high) / 2;

		if (timeline->spans[middle].since_ns <= boot_ns)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static inline struct span *timeline_last(const struct timeline *timeline)
{
	return timeline->count ? &timeline->spans[timeline->count - 1] : NULL;
}
