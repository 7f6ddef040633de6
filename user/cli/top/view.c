// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "view.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "cells.h"
#include "run/messages.h"

#define ROWS_MAX (CONVERSATIONS_MAX + INTERFACES_MAX)

/* Longer than an interval, so that a conversation of bursts does not come and go. */
#define IDLE_NS (5 * (int64_t)NS_PER_SEC)

/* More than most screens show. Sorting all rows would be most of an interval's work. */
#define FIRST_ROWS 64

int view_init(struct view *view)
{
	int err;

	view->seconds = 1;
	view->conversations = calloc(ROWS_MAX, sizeof(*view->conversations));
	view->interfaces = calloc(INTERFACES_MAX, sizeof(*view->interfaces));
	view->ranking = calloc(ROWS_MAX, sizeof(*view->ranking));
	if (!view->conversations || !view->interfaces || !view->ranking)
		return out_of_memory();
	err = flow_hash_init(&view->groups, ROWS_MAX);
	if (err || !view->has_tcp)
		return err;
	view->tcp = calloc(ROWS_MAX, sizeof(*view->tcp));
	return view->tcp ? flow_hash_init_tcp(&view->groups) : out_of_memory();
}

void view_free(struct view *view)
{
	free(view->tcp);
	flow_hash_free(&view->groups);
	free(view->conversations);
	free(view->interfaces);
	free(view->ranking);
}

static void add_to_history(struct view *view, const struct conversation *row, double seconds)
{
	for (int dir = IN; dir <= OUT; dir++)
		view->interfaces[row->key.interface].bytes_per_second[dir][0] +=
			(double)row->recent[dir].bytes / seconds;
}

void view_extend_history(struct view *view, const struct flow_table *table, uint64_t interval_ns)
{
	double seconds = (double)(interval_ns ?: 1) / NS_PER_SEC;

	for (uint32_t i = 0; i < table->interface_count; i++) {
		struct interface_view *shown = &view->interfaces[i];

		if (shown->history_instance != table->interfaces[i].instance)
			memset(shown->bytes_per_second, 0, sizeof(shown->bytes_per_second));
		shown->history_instance = table->interfaces[i].instance;
		for (int dir = IN; dir <= OUT; dir++) {
			double *history = shown->bytes_per_second[dir];

			memmove(history + 1, history, (HISTORY_LEN - 1) * sizeof(*history));
			*history = 0;
		}
		add_to_history(view, &table->interfaces[i].other, seconds);
	}
	for (uint32_t row = 0; row < table->hash.count; row++)
		add_to_history(view, &table->hash.rows[row], seconds);
}

static void sum_interfaces(struct view *view)
{
	for (uint32_t i = 0; i < view->conversation_count; i++) {
		const struct conversation *row = &view->conversations[i];
		struct interface_view *shown = &view->interfaces[row->key.interface];

		conversation_add(&shown->sum, row);
		if (row->key.owner_is_remote)
			shown->inner_bytes += total_bytes(row, IN) + total_bytes(row, OUT);
	}
}

/* For the rows that view_take() has copied. */
static void take_tcp_counts(struct view *view, const struct interval *interval)
{
	const struct flow_table *table = interval->table;
	uint32_t dedup_first =
		view->conversation_count - (interval->dedup ? interval->dedup->hash.count : 0);

	memcpy(view->tcp, table->hash.tcp, table->hash.count * sizeof(*view->tcp));
	for (uint32_t i = table->hash.count; i < dedup_first; i++)
		view->tcp[i] = table->interfaces[view->conversations[i].key.interface].other_tcp;
	for (uint32_t i = dedup_first; i < view->conversation_count; i++)
		view->tcp[i] = dedup_tcp(interval->dedup, table, i - dedup_first);
}

void view_take(struct view *view, const struct interval *interval)
{
	const struct flow_table *table = interval->table;
	const struct dedup_table *dedup = interval->dedup;

	view->seconds = (double)(interval->length_ns ?: 1) / NS_PER_SEC;
	view->end_ns = interval->end_ns;
	view->conversation_count = table->hash.count;
	memcpy(view->conversations, table->hash.rows,
	       table->hash.count * sizeof(*view->conversations));
	view->interface_count = table->interface_count;
	for (uint32_t i = 0; i < view->interface_count; i++) {
		const struct interface *interface = &table->interfaces[i];

		view->interfaces[i].interface = *interface;
		view->interfaces[i].sum = (struct conversation){ 0 };
		view->interfaces[i].inner_bytes = 0;
		if (interface->in_use &&
		    (total_bytes(&interface->other, IN) || total_bytes(&interface->other, OUT)))
			view->conversations[view->conversation_count++] = interface->other;
	}
	sum_interfaces(view);
	for (uint32_t i = 0; dedup && i < dedup->hash.count; i++)
		view->conversations[view->conversation_count++] = dedup_row(dedup, i);
	if (view->has_tcp)
		take_tcp_counts(view, interval);
	view_arrange(view);
}

void view_keep_owners(const struct view *view, struct owner_table *owners)
{
	for (uint32_t i = 0; i < view->conversation_count; i++)
		owner_table_keep(owners, &view->conversations[i].key);
	owner_table_keep(owners, &view->opened.key);
	owner_table_keep(owners, &view->cursor_key);
}

static uint64_t tcp_weight(const struct view *view, const struct conversation *row)
{
	const struct tcp_counts found = view_tcp_counts(view, row), *counts = &found;
	const uint64_t weights[ORDERS] = {
		[BY_RETRANSMITS] = counts->retransmits[IN] + counts->retransmits[OUT],
		[BY_RESETS] = counts->resets,
		[BY_ZERO_WINDOWS] = counts->zero_windows,
		[BY_HANDSHAKE] = counts->handshakes ? tcp_handshake_us(counts) : 0,
		[BY_UNANSWERED] = counts->unanswered,
	};

	return weights[view->order];
}

static struct ranked rank(const struct view *view, const struct conversation *row)
{
	uint64_t total = total_bytes(row, IN) + total_bytes(row, OUT);
	const uint64_t weights[ORDERS] = {
		[BY_RATE] = row->recent[IN].bytes + row->recent[OUT].bytes,
		[BY_IN_RATE] = row->recent[IN].bytes,
		[BY_OUT_RATE] = row->recent[OUT].bytes,
		[BY_TOTAL] = total,
	};

	if (view->order > BY_TOTAL)
		return (struct ranked){ tcp_weight(view, row), total, row };
	return (struct ranked){ weights[view->order], total, row };
}

static int heavier_first(const void *left, const void *right)
{
	const struct ranked *a = left, *b = right;

	if (a->weight != b->weight)
		return a->weight > b->weight ? -1 : 1;
	if (a->total != b->total)
		return a->total > b->total ? -1 : 1;
	return (a->row > b->row) - (a->row < b->row);
}

static void sort_first_rows(struct view *view)
{
	struct ranked *first = view->ranking, *last = first + FIRST_ROWS - 1;

	qsort(first, FIRST_ROWS, sizeof(*first), heavier_first);
	for (struct ranked *next = last + 1; next < first + view->ranked_count; next++) {
		struct ranked rising = *next, *position = last;

		if (heavier_first(&rising, last) > 0)
			continue;
		*next = *last;
		for (; position > first && heavier_first(&rising, position - 1) < 0; position--)
			*position = position[-1];
		*position = rising;
	}
	view->sorted_count = FIRST_ROWS;
}

void view_sort(struct view *view, uint32_t count)
{
	if (MIN(count, view->ranked_count) <= view->sorted_count)
		return;
	if (count <= FIRST_ROWS && view->ranked_count > FIRST_ROWS) {
		sort_first_rows(view);
		return;
	}
	qsort(view->ranking, view->ranked_count, sizeof(*view->ranking), heavier_first);
	view->sorted_count = view->ranked_count;
}

static bool is_selected(const struct view *view, const struct key *key)
{
	/* An interface has all that crossed it. Elsewhere the dedup table's rows replace those with
	 * an owner. */
	bool by_interface = view->grouping == BY_INTERFACE || view->opened.grouping == BY_INTERFACE;

	if (key->owner && key->turned == by_interface)
		return false;
	if (view->opened.grouping != BY_CONVERSATION) {
		struct key group = group_of(*key, view->opened.grouping, view->owners);

		if (!keys_equal(&group, &view->opened.key))
			return false;
	}
	return !*view->search ||
	       names_match(&view->interfaces[key->interface].interface,
			   owner_entry_of(view->owners, key),
			   name_table_find(view->server_names, key), key, view->search);
}

static bool is_idle(const struct view *view, const struct conversation *row)
{
	return !row->active && view->end_ns - row->last_ns >= IDLE_NS;
}

static void add_to_ranking(struct view *view, const struct conversation *row)
{
	view->idle_count += is_idle(view, row);
	if (view->shows_idle || !is_idle(view, row))
		view->ranking[view->ranked_count++] = rank(view, row);
}

/* A group has the totals of its idle conversations too, and is idle once they all are. */
static void add_to_group(struct view *view, const struct conversation *row)
{
	struct conversation *group =
		flow_hash_row(&view->groups, group_of(row->key, view->grouping, view->owners));

	if (view->has_tcp)
		tcp_counts_add(flow_hash_tcp(&view->groups, group),
			       &view->tcp[row - view->conversations]);
	conversation_add(group, row);
	group->last_ns = MAX(group->last_ns, row->last_ns);
}

static void place_cursor(struct view *view, int row)
{
	view->cursor = MAX(MIN(row, (int)view->ranked_count - 1), 0);
	if (view->ranked_count)
		view->cursor_key = view->ranking[view->cursor].row->key;
}

static void follow_cursor(struct view *view)
{
	int row = view->cursor_moved ? view->cursor : 0;

	for (uint32_t i = 0; i < view->ranked_count && view->cursor_moved; i++)
		if (keys_equal(&view->ranking[i].row->key, &view->cursor_key))
			row = (int)i;
	place_cursor(view, row);
}

void view_arrange(struct view *view)
{
	view->ranked_count = view->idle_count = view->sorted_count = 0;
	flow_hash_keep(&view->groups, 0);
	for (uint32_t i = 0; i < view->conversation_count; i++) {
		const struct conversation *row = &view->conversations[i];

		if (!is_selected(view, &row->key))
			continue;
		if (view_has_groups(view))
			add_to_group(view, row);
		else
			add_to_ranking(view, row);
	}
	for (uint32_t i = 0; i < view->groups.count; i++)
		add_to_ranking(view, &view->groups.rows[i]);
	if (view_has_groups(view)) {
		view_sort(view, view->ranked_count);
		follow_cursor(view);
	}
}

void view_move_cursor(struct view *view, int rows)
{
	view->cursor_moved = true;
	place_cursor(view, view->cursor + rows);
}

void view_open_group(struct view *view)
{
	if (!view_has_groups(view) || !view->ranked_count)
		return;
	view->opened.grouping = view->grouping;
	view->opened.key = view->cursor_key;
	view->grouping = BY_CONVERSATION;
	view_arrange(view);
}

void view_close_group(struct view *view)
{
	if (view->opened.grouping == BY_CONVERSATION)
		return;
	view->grouping = view->opened.grouping;
	view->opened.grouping = BY_CONVERSATION;
	view->cursor_key = view->opened.key;
	view->cursor_moved = true;
	view_arrange(view);
}
