/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* What the screen shows: the last whole interval, grouped and sorted. */
#include "flows/group.h"
#include "flows/tally.h"

#define HISTORY_LEN 256

enum order { BY_RATE, BY_IN_RATE, BY_OUT_RATE, BY_TOTAL, ORDERS };

struct interface_view {
	struct interface interface;
	struct conversation sum;
	double bytes_per_second[2][HISTORY_LEN]; /* the newest first */
	uint32_t history_index;			 /* of the interface that the history is about */
};

struct ranked {
	uint64_t weight, total;
	const struct conversation *row;
};

struct view {
	enum grouping grouping;
	enum order order;
	double seconds; /* the interval's length */

	struct conversation *conversations;
	uint32_t conversation_count;
	struct interface_view *interfaces;
	uint32_t interface_count;

	struct table groups;
	struct ranked *ranking;
	uint32_t ranked_count;
};

/* view_free() is due even if this fails. */
int view_init(struct view *view);
void view_free(struct view *view);

/* For every interval, also while the screen is paused. */
void view_extend_history(struct view *view, const struct tally *tally, uint64_t interval_ns);

/* Copies the interval that ends now, and arranges it. */
void view_take(struct view *view, const struct tally *tally, uint64_t interval_ns);

/* Call after a change of grouping or order. */
void view_arrange(struct view *view);

static inline uint64_t total_bytes(const struct conversation *row, int way)
{
	return row->earlier_bytes[way] + row->recent[way].bytes;
}
