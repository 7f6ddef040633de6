/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* What the screen shows: a query of the last whole interval's snapshot, and each graph's history.
 */
#include <sys/param.h>

#include "flows/flow_run.h"

#define HISTORY_LEN 256
#define SEARCH_MAX  64 /* bytes, with the NUL */

struct interface_view {
	struct ipring_flow_interface interface;
	double bytes_per_second[2][HISTORY_LEN]; /* the newest first */
	uint32_t history_instance;		 /* of the interface that the history is about */
};

struct view {
	enum ipring_group group;
	enum ipring_order order;
	char search[SEARCH_MAX];
	bool shows_idle;
	bool has_tcp, has_owners, has_names;
	struct ipring_flow_record opened; /* its group is 0 unless one is open */

	double seconds; /* the interval's length */
	struct interface_view *interfaces;
	uint32_t interface_count;
	uint32_t row_count, idle_count;

	/* The group that Enter opens. Once moved, the cursor stays on it as the order changes. */
	int cursor;
	bool cursor_moved;
	struct ipring_flow_key cursor_key;
};

/* For every interval, also while the screen is paused. */
void view_extend_history(struct view *view, uint64_t interval_ns);

/* Takes a snapshot of the interval that ends now, and arranges it. */
int view_take(struct view *view, uint64_t interval_ns);

/* Call after a change of what is selected, or of the group or order. */
void view_arrange(struct view *view);

static inline bool view_has_groups(const struct view *view)
{
	return view->group != IPRING_GROUP_CONVERSATION;
}

/* One of row_count rows, which lasts until the next call. */
static inline const struct ipring_flow_record *view_row(int row)
{
	return ipring_flows_record(flow_run.flows, row);
}

void view_move_cursor(struct view *view, int rows);

/* Shows the conversations of the group at the cursor; and the groups again. */
void view_open_group(struct view *view);
void view_close_group(struct view *view);
