/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* What the screen shows: the last whole interval, selected, grouped and sorted. */
#include "flows/group.h"
#include "flows/interval.h"
#include "flows/name_table.h"

#define HISTORY_LEN 256
#define SEARCH_MAX  64 /* bytes, with the NUL */

enum order {
	BY_RATE,
	BY_IN_RATE,
	BY_OUT_RATE,
	BY_TOTAL,
	/* With --tcp. */
	BY_RETRANSMITS,
	BY_RESETS,
	BY_ZERO_WINDOWS,
	BY_UNANSWERED,
	BY_HANDSHAKE,
	ORDERS,
};

struct interface_view {
	struct interface interface;
	struct conversation sum;
	uint64_t inner_bytes; /* those of the sum whose owner is the remote end */
	double bytes_per_second[2][HISTORY_LEN]; /* the newest first */
	uint32_t history_instance;		 /* of the interface that the history is about */
};

struct ranked {
	uint64_t weight, total;
	const struct conversation *row;
};

/* What a row takes: its copy, its rank and its group. */
#define VIEW_ROW_COST (sizeof(struct conversation) + sizeof(struct ranked) + HASH_ROW_COST)

struct view {
	enum grouping grouping;
	enum order order;
	char search[SEARCH_MAX];
	bool shows_idle;
	bool has_tcp; /* set before view_init() */
	bool has_owners;
	const struct owner_table *owners;
	struct name_table *server_names; /* NULL without --names */
	struct {
		enum grouping grouping; /* BY_CONVERSATION if no group is open */
		struct key key;
	} opened;

	double seconds; /* the interval's length */
	int64_t end_ns; /* the interval's, since 1970 */

	struct conversation *conversations; /* the flow table's, and then the dedup table's */
	struct tcp_counts *tcp;		    /* in the same order, if it has them */
	uint32_t conversation_count;
	struct interface_view *interfaces;
	uint32_t interface_count;

	struct flow_hash groups;
	struct ranked *ranking;
	uint32_t ranked_count, idle_count;
	uint32_t sorted_count; /* the rest of the ranking is lighter, but in no order */

	/* The group that Enter opens. Once moved, the cursor stays on it as the order changes. */
	int cursor;
	bool cursor_moved;
	struct key cursor_key;
};

/* view_free() is due even if this fails. */
int view_init(struct view *view);
void view_free(struct view *view);

/* For every interval, also while the screen is paused. */
void view_extend_history(struct view *view, const struct flow_table *table, uint64_t interval_ns);

/* Copies the interval that ends now, and arranges it. */
void view_take(struct view *view, const struct interval *interval);

void view_keep_owners(const struct view *view, struct owner_table *owners);

/* Call after a change of what is selected, or of the grouping or order. */
void view_arrange(struct view *view);

/* Puts at least this many rows of the ranking in their order. */
void view_sort(struct view *view, uint32_t count);

static inline bool view_has_groups(const struct view *view)
{
	return view->grouping != BY_CONVERSATION;
}

/* For a row of the ranking, if the view has --tcp's counts. */
static inline struct tcp_counts view_tcp_counts(const struct view *view,
						const struct conversation *row)
{
	return view_has_groups(view) ? *flow_hash_tcp(&view->groups, row) :
				       view->tcp[row - view->conversations];
}

void view_move_cursor(struct view *view, int rows);

/* Shows the conversations of the group at the cursor; and the groups again. */
void view_open_group(struct view *view);
void view_close_group(struct view *view);

static inline uint64_t total_bytes(const struct conversation *row, int dir)
{
	return row->earlier_bytes[dir] + row->recent[dir].bytes;
}
