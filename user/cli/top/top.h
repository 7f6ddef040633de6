/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The screen of "ipring top". */
#include <sys/param.h>

#include "flows/flow_run.h"
#include "flows/flow_text.h"

/* cells.c: the words that name a row, which the screen shows and the search looks in. */

struct text {
	char text[ESCAPED_SIZE(INTERFACE_NAME_SIZE) + PUT_SLACK];
};

enum {
	IFACE_CELL,
	LOCAL_CELL,
	REMOTE_CELL,
	PROTO_CELL,
	TUNNEL_CELL,
	COMM_CELL,
	PID_CELL,
	UID_CELL,
	CGROUP_CELL,
	CONTAINER_CELL,
	SERVER_CELL,
	NAME_CELLS
};

struct text name_of(const struct ipring_flow_interface *interface);
void whole_names(const struct ipring_flow_record *record, struct text *cells);
/* whole_names() leaves this cell "-", since few views need it and it costs a lookup. */
void name_user(const struct ipring_flow_record *record, struct text *cell);

/* Whether each word of the view's search is part of some cell, in either case. */
bool names_match(void *view, const struct ipring_flow_record *record);

/*
 * view.c: what the screen shows: a query of the last whole interval's snapshot, and each graph's
 * history.
 */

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
	bool has_tcp, has_owners, has_names, has_drops;
	struct ipring_flow_record opened;	 /* its group is 0 unless one is open */
	struct ipring_flow_record opened_before; /* the group that it lies in, likewise */

	double seconds; /* the interval's length */
	struct interface_view *interfaces;
	uint32_t interface_count;
	uint32_t row_count, idle_count;
	uint64_t sum_bytes[2], sum_total_bytes[2]; /* of the rows, with the hidden ones */

	const struct ipring_drop_count *kernel_drops; /* likewise, or NULL */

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

/* Shows the processes or conversations of the group at the cursor; and the groups again. */
void view_open_group(struct view *view);
void view_close_group(struct view *view);

/* columns.c: the columns that name a row of the table, and how they share the screen's width. */

#define ROW_NAME_SIZE (NAME_CELLS * sizeof(struct text))

extern const struct text name_headings[NAME_CELLS];

/* The cells that a row of this group shows, in one line of less than ROW_NAME_SIZE. */
char *put_group_name(char *to, const struct view *view, const struct ipring_flow_record *record);

/*
 * Sets the columns' widths for these rows, each with the space after it; 0 leaves one out. Returns
 * their sum, which is within room if that can be done. is_tcp says that the protocol goes without
 * saying.
 */
int measure_names(const struct view *view, int first, int count, int room, bool is_tcp,
		  int *widths);

/* A row's cells, with IPv6 addresses and long names shortened to those widths. */
void fit_names(const struct view *view, const struct ipring_flow_record *record, const int *widths,
	       struct text *cells);

/* display.c: the state of the screen, and the strokes that all of its parts are drawn with. */

struct display {
	struct view view;
	const struct ipring_options *source;
	char notice[sizeof(struct ipring_error)];
	struct ipring_stats stats;
	double cpu_share;
	int graphed; /* the interface that the user chose, or -1 for the busiest */
	int first_row, rows_shown;
	int first_help_line;
	bool paused, helping, typing;
	bool prefers_tcp;   /* its columns to those of the traffic, where both do not fit */
	bool prefers_times; /* to TCP's counts, where both do not fit */
	bool unicode, colour;
	void *terminal; /* ncurses's SCREEN */
};

enum { COLOUR_IN = 1, COLOUR_OUT, COLOUR_ALARM };

/* Three digits and a power of 1,000. */
struct text scaled(double value);

int colour_of(const struct display *display, int colour);

/* Never wraps into the next line. */
__attribute__((format(printf, 4, 5))) void write_at(int y, int x, int attributes,
						    const char *format, ...);

/* As "197 SOCKET_RCVBUFF, 2 NO_SOCKET", as far as the line has room. */
void write_drops(const struct display *display, int y, int x, const struct ipring_drop_count *list);

/* One cell, of however many bytes. */
void write_cell(int y, int x, int attributes, const char *cell);

/* The two directions differ in shape too, for terminals without colour. */
void write_bar_cell(const struct display *display, int y, int x, int dir);

/* rows.c: the table on the screen. */

/* Whether the screen is wide enough for TCP's times beside its counts. */
bool shows_all_tcp_columns(void);
/* Whether the screen is wide enough for the columns of --tcp beside those of the traffic. */
bool shows_all_columns(void);

/* Fills the lines from top to the last but one, and keeps the scrolling within the rows. */
void draw_rows(struct display *display, int top);

/* draw.c: the picture on the screen. */

void screen_draw(struct display *display);
int screen_graphed_interface(const struct display *display);

/* help.c: the page of keys, and the legend. */

/* Fills the screen, and keeps the scrolling within the page. */
void draw_help(struct display *display);

/* keys.c: what the keys do. */

/* Takes what getch() returned. Returns false to quit. */
bool take_key(struct display *display, int key);

/* screen.c: the terminal of the full-screen view. */

/* Leaves the terminal as it is until the first draw. */
int screen_open(struct display *display);
/* Gives the terminal back. Accepts a screen that is not open. */
void screen_close(struct display *display);

/* Acts on the waiting keys, and redraws after any. Returns false to quit. */
bool screen_take_keys(struct display *display);
