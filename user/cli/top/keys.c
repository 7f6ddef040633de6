// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "top.h"

#include <curses.h>
#include <limits.h>
#include <sys/param.h>

#define ESCAPE_KEY   0x1b
#define DELETE_KEY   0x7f
#define CONTROL(key) ((key) & 0x1f)
#define TO_THE_END   (INT_MAX / 2)

static bool is_enter(int key)
{
	return key == '\n' || key == '\r' || key == KEY_ENTER;
}

static bool is_backspace(int key)
{
	return key == KEY_BACKSPACE || key == DELETE_KEY || key == '\b';
}

/* How many rows down the key moves; 0 if it is not such a key. */
static int distance_of(int key, int page)
{
	switch (key) {
	case KEY_DOWN:
	case 'j':
		return 1;
	case KEY_UP:
	case 'k':
		return -1;
	case KEY_NPAGE:
		return page;
	case KEY_PPAGE:
		return -page;
	case KEY_END:
	case 'G':
		return TO_THE_END;
	case KEY_HOME:
		return -TO_THE_END;
	default:
		return 0;
	}
}

/* The drawing knows how far a scroll may go. This only keeps the sum from overflowing. */
static void scroll_by(int *first, int rows)
{
	*first = MAX(MIN(*first + rows, TO_THE_END), 0);
}

static void start_at_top(struct display *display)
{
	display->first_row = 0;
	display->view.cursor_moved = false;
	view_arrange(&display->view);
}

static void edit_search(struct display *display, int key)
{
	char *search = display->view.search;
	size_t len = strlen(search);

	if (is_enter(key) || key == ESCAPE_KEY)
		display->typing = false;
	if (key == ESCAPE_KEY || key == CONTROL('u')) {
		len = 0;
	} else if (is_backspace(key)) {
		/* With all the bytes of its last character. */
		while (len && (search[--len] & 0xc0) == 0x80)
			;
	} else if (key >= ' ' && key <= UCHAR_MAX && len < SEARCH_MAX - 1) {
		search[len++] = (char)key;
	} else {
		return;
	}
	search[len] = '\0';
	start_at_top(display);
}

static void group_by(struct display *display, enum ipring_group group)
{
	if (groups_by_owner(group) && !display->view.has_owners)
		return;
	display->view.group = group;
	display->view.opened = display->view.opened_before = (struct ipring_flow_record){ 0 };
	start_at_top(display);
}

static enum ipring_group next_group(const struct view *view)
{
	enum ipring_group group = view->group;

	do
		group = (group + 1) % NAMED_GROUPS;
	while ((groups_by_owner(group) && !view->has_owners) ||
	       (group == IPRING_GROUP_NAME && !view->has_names));
	return group;
}

static enum ipring_group next_owner_group(const struct view *view)
{
	static const enum ipring_group turns[] = { IPRING_GROUP_PROGRAM, IPRING_GROUP_PROCESS,
						   IPRING_GROUP_CGROUP, IPRING_GROUP_USER };

	for (size_t i = 1; i < ARRAY_SIZE(turns) && !view->opened.group; i++)
		if (turns[i - 1] == view->group)
			return turns[i];
	return turns[0];
}

static void sort_by_next(struct display *display)
{
	struct view *view = &display->view;

	view->order =
		view->order % (view->has_tcp ? IPRING_ORDER_RESPONSE_MAX : IPRING_ORDER_TOTAL) + 1;
	display->prefers_tcp = view->order > IPRING_ORDER_TOTAL;
	display->prefers_times = view->order > IPRING_ORDER_HANDSHAKE;
	start_at_top(display);
}

static void go_back(struct display *display)
{
	if (*display->view.search) {
		*display->view.search = '\0';
		start_at_top(display);
	} else {
		view_close_group(&display->view);
	}
}

static void graph_next_interface(struct display *display)
{
	const struct view *view = &display->view;
	int next = screen_graphed_interface(display);

	for (uint32_t tries = 0; tries < view->interface_count; tries++) {
		next = (next + 1) % (int)view->interface_count;
		if (view->interfaces[next].interface.in_use)
			break;
	}
	display->graphed = next;
}

static void take_command(struct display *display, int key)
{
	static const char groups[] = "chpi";
	const char *group = key > 0 && key < 128 ? strchr(groups, key) : NULL;
	int rows = distance_of(key, display->rows_shown);
	struct view *view = &display->view;

	if (rows && view_has_groups(view)) {
		view_move_cursor(view, rows);
	} else if (rows) {
		scroll_by(&display->first_row, rows);
	} else if (group) {
		group_by(display, group - groups);
	} else if (key == 'g') {
		group_by(display, next_group(view));
	} else if (key == 'o' || key == 'O') {
		group_by(display, key == 'o' ? next_owner_group(view) : IPRING_GROUP_CONTAINER);
	} else if (key == 's') {
		sort_by_next(display);
	} else if (key == 't') {
		display->prefers_times =
			display->prefers_tcp && !display->prefers_times && !shows_all_tcp_columns();
		display->prefers_tcp =
			view->has_tcp && (!display->prefers_tcp || display->prefers_times);
	} else if (key == 'a') {
		view->shows_idle = !view->shows_idle;
		view_arrange(view);
	} else if ((is_enter(key) || key == KEY_RIGHT) && view_has_groups(view)) {
		display->first_row = 0;
		view_open_group(view);
	} else if (key == ESCAPE_KEY || key == KEY_LEFT || is_backspace(key)) {
		go_back(display);
	} else if (key == '/') {
		display->typing = true;
	} else if (key == '?' || key == KEY_F(1)) {
		display->helping = true;
	} else if (key == ' ' || key == 'P') {
		display->paused = !display->paused;
	} else if (key == '\t') {
		graph_next_interface(display);
	}
}

bool take_key(struct display *display, int key)
{
	if (key == KEY_RESIZE)
		return true;
	if (display->typing)
		edit_search(display, key);
	else if (display->helping && distance_of(key, LINES))
		scroll_by(&display->first_help_line, distance_of(key, LINES));
	else if (display->helping)
		display->helping = false;
	else if (key == 'q' || key == 'Q')
		return false;
	else
		take_command(display, key);
	return true;
}
