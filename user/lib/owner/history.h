/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Who held something, and since when. The usual single holder takes no allocation. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* It lasts until the next one begins. */
struct period {
	uint64_t since_ns : 62;
	uint64_t how : 2; /* the caller's own flags */
	void *holder;	  /* NULL if it is not known */
};

/* Starts zeroed, and must not be moved. */
struct history {
	struct period *periods;
	uint32_t count, capacity;
	struct period only;
};

/* Gives up a history's reference to a holder. It must accept NULL. */
typedef void (*holder_release)(void *holder);

/*
 * Appends the period, no earlier than the last, and takes over its reference even if it fails for
 * lack of memory. Periods that ended before forget_ns may be dropped.
 */
bool history_add(struct history *history, struct period period, uint64_t forget_ns,
		 holder_release release);
void history_free(struct history *history, holder_release release);

/* How many periods have begun by this time. */
static inline uint32_t history_begun(const struct history *history, uint64_t boot_ns)
{
	uint32_t low = 0, high = history->count;

	if (high == 1)
		return history->periods->since_ns <= boot_ns;
	while (low < high) {
		uint32_t middle = (low + high) / 2;

		if (history->periods[middle].since_ns <= boot_ns)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static inline struct period *history_last(const struct history *history)
{
	return history->count ? &history->periods[history->count - 1] : NULL;
}
