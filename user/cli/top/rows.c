// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "rows.h"

#include <curses.h>
#include <sys/param.h>

#define NUMBER_WIDTH   6
#define BAR_MIN	       4
#define CURSOR_WIDTH   2
#define POSITION_WIDTH 30

static void draw_names(int y, int x, int attributes, const int *widths, const struct text *names)
{
	for (int cell = 0; cell < NAME_CELLS; x += widths[cell++])
		if (widths[cell])
			write_at(y, x, attributes, "%.*s", widths[cell] - 1, names[cell].text);
}

/* Incoming, then outgoing. */
static void draw_bar(const struct display *display, int y, int x, const struct ranked *ranked)
{
	const struct view *view = &display->view;
	double scale = (double)(COLS - x) / (double)(view->ranking[0].weight ?: 1), end = x;

	/* Without room of its own, the bar lies across the row. */
	if (COLS - x < BAR_MIN) {
		int len = (int)((double)COLS * (double)ranked->weight /
				(double)(view->ranking[0].weight ?: 1));

		if (len)
			mvchgat(y, 0, len, A_REVERSE, 0, NULL);
		return;
	}
	for (int way = IN; way <= OUT; way++) {
		if (view->order == BY_TOTAL)
			end += scale * (double)total_bytes(ranked->row, way);
		else if (view->order != (way == IN ? BY_OUT_RATE : BY_IN_RATE))
			end += scale * (double)ranked->row->recent[way].bytes;
		for (; x + 0.5 < end; x++)
			write_bar_cell(display, y, x, way);
	}
}

static void scroll_into_range(struct display *display)
{
	const struct view *view = &display->view;
	int first = display->first_row;

	if (view_has_groups(view))
		first = MIN(MAX(first, view->cursor - display->rows_shown + 1), view->cursor);
	display->first_row = MAX(MIN(first, (int)view->ranked_count - display->rows_shown), 0);
}

static void draw_position(const struct display *display, int y, int rows)
{
	const struct view *view = &display->view;
	char idle[32] = "";

	if (view->idle_count)
		snprintf(idle, sizeof(idle), ", %u idle %s (a)", view->idle_count,
			 view->shows_idle ? "shown" : "hidden");
	write_at(y, 0, A_REVERSE, "%d-%d of %u%s", display->first_row + !!rows,
		 display->first_row + rows, view->ranked_count, idle);
}

static void draw_amounts(const struct display *display, int y, int x, int width,
			 const struct conversation *row)
{
	for (int way = IN; way <= OUT; way++) {
		write_at(y, x + way * width, colour_of(display, COLOUR_IN + way), "%*s", width,
			 scaled(8 * (double)row->recent[way].bytes / display->view.seconds).text);
		write_at(y, x + (2 + way) * width, 0, "%*s", width,
			 scaled((double)total_bytes(row, way)).text);
	}
}

void draw_rows(struct display *display, int top)
{
	const struct view *view = &display->view;
	int left = view_has_groups(view) ? CURSOR_WIDTH : 0, room = COLS - 4 * NUMBER_WIDTH;
	int widths[NAME_CELLS], rows, x, width;
	struct text cells[NAME_CELLS];

	display->rows_shown = MAX(LINES - top - 3, 0);
	scroll_into_range(display);
	rows = MIN(display->rows_shown, (int)view->ranked_count - display->first_row);
	x = left +
	    measure_names(view, view->ranking + display->first_row, rows, room - left, widths);
	x = MAX(x, MIN(POSITION_WIDTH, room));
	width = NUMBER_WIDTH + (x + 4 * (NUMBER_WIDTH + 1) + 1 + 2 * BAR_MIN <= COLS);

	write_at(top, 0, A_REVERSE, "%*s", COLS, "");
	write_at(top + 1, 0, A_REVERSE, "%*s", COLS, "");
	write_at(top, x, A_REVERSE, "%*s%*s", 2 * width, "bit/s", 2 * width, "total bytes");
	draw_position(display, top, rows);
	draw_names(top + 1, left, A_REVERSE, widths, name_headings);
	write_at(top + 1, x, A_REVERSE, "%*s%*s%*s%*s", width, "IN", width, "OUT", width, "IN",
		 width, "OUT");
	for (int i = 0, y = top + 2; i < rows; i++, y++) {
		const struct ranked *ranked = &view->ranking[display->first_row + i];
		bool chosen = view_has_groups(view) && display->first_row + i == view->cursor;

		if (chosen)
			write_at(y, 0, A_BOLD, ">");
		fit_names(view, &ranked->row->key, widths, cells);
		draw_names(y, left, chosen ? A_BOLD : 0, widths, cells);
		draw_amounts(display, y, x, width, ranked->row);
		draw_bar(display, y, x + 4 * width + 1, ranked);
	}
}
