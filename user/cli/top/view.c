// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "top.h"

#include "run/messages.h"

void view_extend_history(struct view *view, uint64_t interval_ns)
{
	double seconds = (double)(interval_ns ?: 1) / NS_PER_SEC;
	const struct ipring_flow_interface *interface;

	for (uint32_t i = 0; (interface = ipring_flows_interface(flow_run.flows, i)); i++) {
		struct interface_view *shown = &view->interfaces[i];

		if (shown->history_instance != interface->instance)
			memset(shown->bytes_per_second, 0, sizeof(shown->bytes_per_second));
		shown->history_instance = interface->instance;
		for (int dir = IN; dir <= OUT; dir++) {
			double *history = shown->bytes_per_second[dir];

			memmove(history + 1, history, (HISTORY_LEN - 1) * sizeof(*history));
			*history = (double)interface->amounts[dir].bytes / seconds;
		}
	}
}

int view_take(struct view *view, uint64_t interval_ns)
{
	const struct ipring_flow_interface *interface;

	if (ipring_flows_snapshot(flow_run.flows))
		return out_of_memory();
	view->seconds = (double)(interval_ns ?: 1) / NS_PER_SEC;
	view->interface_count = 0;
	while ((interface = ipring_flows_interface(flow_run.flows, view->interface_count)))
		view->interfaces[view->interface_count++].interface = *interface;
	view_arrange(view);
	return 0;
}

static void put_cursor(struct view *view, int row)
{
	view->cursor = MAX(MIN(row, (int)view->row_count - 1), 0);
	if (view->row_count)
		view->cursor_key = view_row(view->cursor)->key;
}

static int row_of_cursor(const struct view *view)
{
	for (int row = 0; row < (int)view->row_count; row++)
		if (!memcmp(&view_row(row)->key, &view->cursor_key, sizeof(view->cursor_key)))
			return row;
	return view->cursor;
}

void view_arrange(struct view *view)
{
	struct ipring_flow_query query = {
		.group = view->group,
		.order = view->order,
		.flags = IPRING_QUERY_SNAPSHOT | (view->shows_idle ? 0 : IPRING_QUERY_HIDE_IDLE),
		.within_group = view->opened.group,
		.within = view->opened.key,
		.matches = *view->search ? names_match : NULL,
		.ctx = view,
	};
	int count = select_records(flow_run.flows, &query);

	view->row_count = MAX(count, 0);
	view->idle_count = query.idle;
	view->kernel_drops = query.kernel_drops;
	for (int dir = IN; dir <= OUT; dir++) {
		view->sum_bytes[dir] = query.amounts[dir].bytes;
		view->sum_total_bytes[dir] = query.total_bytes[dir];
	}
	if (view_has_groups(view))
		put_cursor(view, view->cursor_moved ? row_of_cursor(view) : 0);
}

void view_move_cursor(struct view *view, int rows)
{
	view->cursor_moved = true;
	put_cursor(view, view->cursor + rows);
}

void view_open_group(struct view *view)
{
	if (!view_has_groups(view) || !view->row_count)
		return;
	/* The library keeps the owner of the group that a query is within, and its groups. */
	view->opened_before = view->opened;
	view->opened = *view_row(view->cursor);
	view->opened.server_name = view->opened.dns_name = NULL;
	view->group =
		view->opened.owner ? group_spec(view->group)->opens : IPRING_GROUP_CONVERSATION;
	view->cursor_moved = false;
	view_arrange(view);
}

void view_close_group(struct view *view)
{
	if (!view->opened.group)
		return;
	view->group = view->opened.group;
	view->cursor_key = view->opened.key;
	view->cursor_moved = true;
	view->opened = view->opened_before;
	view->opened_before = (struct ipring_flow_record){ 0 };
	view_arrange(view);
}
