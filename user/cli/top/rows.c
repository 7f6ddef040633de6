// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "top.h"

#include <curses.h>
#include <sys/param.h>

#define NUMBER_WIDTH	  6
#define BAR_MIN		  4
#define CURSOR_WIDTH	  2
#define POSITION_WIDTH	  30
#define AMOUNT_COLUMNS	  4
#define FIRST_TOTAL	  2
#define TCP_COLUMNS	  9
#define FIRST_TIME	  5 /* among those */
#define TCP_COLUMNS_WIDTH 100
#define ALL_COLUMNS_WIDTH 132

/* Not in reverse, or a bar that lies across the first row would look like a part of it. */
#define HEAD_LINE(line) ((line) ? A_BOLD | A_UNDERLINE : A_BOLD)

static void draw_names(int y, int x, int attributes, const int *widths, const struct text *names)
{
	for (int cell = 0; cell < NAME_CELLS; x += widths[cell++])
		if (widths[cell])
			write_at(y, x, attributes, "%.*s", widths[cell] - 1, names[cell].text);
}

/* Incoming, then outgoing. */
static void draw_bar(const struct display *display, int y, int x,
		     const struct ipring_flow_record *row, double heaviest)
{
	const struct view *view = &display->view;
	double scale = (double)(COLS - x) / heaviest, end = x;

	/* Without room of its own, the bar lies across the row. */
	if (COLS - x < BAR_MIN) {
		int len = (int)((double)COLS * (double)row->weight / heaviest);

		if (len)
			mvchgat(y, 0, len, A_REVERSE, 0, NULL);
		return;
	}
	for (int dir = IN; dir <= OUT; dir++) {
		if (view->order == IPRING_ORDER_RETRANSMITS)
			end += scale * (double)(row->tcp ? row->tcp->retransmits[dir] : 0);
		else if (view->order > IPRING_ORDER_TOTAL)
			end += dir == IN ? scale * (double)row->weight : 0;
		else if (view->order == IPRING_ORDER_TOTAL)
			end += scale * (double)row->total_bytes[dir];
		else if (view->order !=
			 (dir == IN ? IPRING_ORDER_OUT_BYTES : IPRING_ORDER_IN_BYTES))
			end += scale * (double)row->amounts[dir].bytes;
		for (; x + 0.5 < end; x++)
			write_bar_cell(display, y, x, dir);
	}
}

static void scroll_into_range(struct display *display)
{
	const struct view *view = &display->view;
	int first = display->first_row;

	if (view_has_groups(view))
		first = MIN(MAX(first, view->cursor - display->rows_shown + 1), view->cursor);
	display->first_row = MAX(MIN(first, (int)view->row_count - display->rows_shown), 0);
}

static void draw_position(const struct display *display, int y, int rows)
{
	const struct view *view = &display->view;
	char idle[32] = "";

	if (view->idle_count)
		snprintf(idle, sizeof(idle), ", %u idle %s (a)", view->idle_count,
			 view->shows_idle ? "shown" : "hidden");
	write_at(y, 0, HEAD_LINE(0), "%d-%d of %u%s", display->first_row + !!rows,
		 display->first_row + rows, view->row_count, idle);
}

/* Where the parts of a row begin. One that is not shown begins where the next does. */
struct layout {
	int names, amounts, tcp, drops, bar;
	int first_tcp; /* of TCP's columns, the first that is shown */
	int name_widths[NAME_CELLS], number_width;
	int first_amount; /* of the two rates and then the two totals */
};

static void draw_amounts(const struct display *display, int y, const struct layout *at,
			 const struct ipring_flow_record *row)
{
	const int width = at->number_width;

	for (int column = at->first_amount, x = at->amounts; x < at->tcp; column++, x += width) {
		const int dir = column % 2;

		if (column < FIRST_TOTAL)
			write_at(y, x, colour_of(display, COLOUR_IN + dir), "%*s", width,
				 scaled(8 * (double)row->amounts[dir].bytes / display->view.seconds)
					 .text);
		else
			write_at(y, x, 0, "%*s", width, scaled((double)row->total_bytes[dir]).text);
	}
}

/* In at most five characters. */
static struct text duration(uint64_t us)
{
	static const char *const units[] = { "us", "ms", "s" };
	double value = (double)us;
	struct text out;
	size_t unit = 0;

	for (; value >= 999.5 && unit < ARRAY_SIZE(units) - 1; unit++)
		value /= 1000;
	snprintf(out.text, sizeof(out.text), "%.*f%s", unit && value < 9.95, MIN(value, 9999),
		 units[unit]);
	return out;
}

static void draw_tcp_counts(const struct display *display, int y, const struct layout *at,
			    const struct ipring_tcp_counts *counts)
{
	const uint64_t faults[FIRST_TIME] = { counts->retransmits[IN], counts->retransmits[OUT],
					      counts->resets, counts->zero_windows,
					      counts->unanswered };
	const struct {
		uint64_t sum_ns, count;
	} times[] = { { counts->handshakes_ns, counts->handshakes },
		      { counts->round_trips_ns, counts->round_trips },
		      { counts->responses_ns, counts->responses },
		      { counts->response_max_ns, !!counts->responses } };
	int width = at->number_width, x = at->tcp;

	for (size_t column = at->first_tcp; column < TCP_COLUMNS && x < at->drops;
	     column++, x += width) {
		size_t time = column - FIRST_TIME;

		if (column < FIRST_TIME)
			write_at(y, x, faults[column] ? colour_of(display, COLOUR_ALARM) : 0, "%*s",
				 width, scaled((double)faults[column]).text);
		else if (times[time].count)
			write_at(y, x, 0, "%*s", width,
				 duration(mean_us(times[time].sum_ns, times[time].count)).text);
		else
			write_at(y, x, 0, "%*s", width, "-");
	}
}

bool shows_all_tcp_columns(void)
{
	return COLS >= TCP_COLUMNS_WIDTH;
}

bool shows_all_columns(void)
{
	return COLS >= ALL_COLUMNS_WIDTH;
}

static struct layout lay_out_with(const struct display *display, int rows, int amounts)
{
	const struct view *view = &display->view;
	struct layout at = { .names = view_has_groups(view) ? CURSOR_WIDTH : 0 };
	int tcp = view->has_tcp && (display->prefers_tcp || shows_all_columns()) ? TCP_COLUMNS : 0;
	int room;

	/* The handshake goes with both the counts and the times. */
	if (tcp && !shows_all_tcp_columns()) {
		at.first_tcp = display->prefers_times ? FIRST_TIME : 0;
		tcp = display->prefers_times ? TCP_COLUMNS - FIRST_TIME : FIRST_TIME + 1;
	}
	room = COLS - (amounts + tcp + view->has_drops) * NUMBER_WIDTH;
	at.amounts = at.names + measure_names(view, display->first_row, rows, room - at.names,
					      !amounts, at.name_widths);
	at.amounts = MAX(at.amounts, MIN(POSITION_WIDTH, room));
	at.number_width = NUMBER_WIDTH + (at.amounts + amounts + tcp + 1 + 2 * BAR_MIN <= room);
	at.tcp = at.amounts + amounts * at.number_width;
	at.drops = at.tcp + tcp * at.number_width;
	at.bar = at.drops + view->has_drops * NUMBER_WIDTH;
	return at;
}

/* A container and its pid matter more than the totals, or than the rates when sorted by total. */
static struct layout lay_out(const struct display *display, int rows)
{
	struct layout whole, half;

	if (display->prefers_tcp && !shows_all_columns())
		return lay_out_with(display, rows, 0);
	whole = lay_out_with(display, rows, AMOUNT_COLUMNS);
	if (whole.name_widths[CONTAINER_CELL] && whole.name_widths[PID_CELL])
		return whole;
	half = lay_out_with(display, rows, AMOUNT_COLUMNS / 2);
	half.first_amount = display->view.order == IPRING_ORDER_TOTAL ? FIRST_TOTAL : 0;
	if (half.name_widths[CONTAINER_CELL] &&
	    (half.name_widths[PID_CELL] || !whole.name_widths[CONTAINER_CELL]))
		return half;
	return whole;
}

/* Each heading has two lines. A word of the upper one ends above its column's. */
static void draw_headings(int y, int x, int end, int width, const char *const headings[][2])
{
	for (int column = 0; (x += width) <= end; column++)
		for (int line = 0; line < 2; line++)
			write_at(y + line, MAX(x - (int)strlen(headings[column][line]), 0),
				 HEAD_LINE(line), "%s", headings[column][line]);
}

static void draw_head(const struct display *display, int top, int rows, const struct layout *at)
{
	static const char *const amounts[AMOUNT_COLUMNS][2] = {
		{ "", "IN" }, { "bit/s", "OUT" }, { "", "IN" }, { "total bytes", "OUT" }
	};
	static const char *const tcp[TCP_COLUMNS][2] = {
		{ "", "IN" },	   { "retransmits", "OUT" }, { "", "RESET" },
		{ "zero", "WIN" }, { "no", "REPLY" },	     { "hand", "SHAKE" },
		{ "", "RTT" },	   { "", "MEAN" },	     { "response", "MAX" },
	};

	write_at(top + 1, 0, HEAD_LINE(1), "%*s", COLS, "");
	draw_names(top + 1, at->names, HEAD_LINE(1), at->name_widths, name_headings);
	draw_headings(top, at->amounts, at->tcp, at->number_width, amounts + at->first_amount);
	draw_headings(top, at->tcp, at->drops, at->number_width, tcp + at->first_tcp);
	if (display->view.has_drops)
		write_at(top + 1, at->drops, HEAD_LINE(1), "%*s", NUMBER_WIDTH, "DROPS");
	draw_position(display, top, rows);
}

/* They take the place of the bar. */
static bool has_room_for_reasons(const struct layout *at)
{
	return COLS - at->bar > (int)strlen("1.00k NETFILTER_DROP");
}

static void draw_drops(const struct display *display, int y, const struct layout *at,
		       const struct ipring_drop_count *list)
{
	uint64_t packets = 0;

	for (const struct ipring_drop_count *count = list; count->reason; count++)
		packets += count->packets;
	write_at(y, at->drops, colour_of(display, COLOUR_ALARM), "%*s", NUMBER_WIDTH,
		 scaled((double)packets).text);
	if (has_room_for_reasons(at))
		write_drops(display, y, at->bar + 1, list);
}

void draw_rows(struct display *display, int top)
{
	const struct view *view = &display->view;
	struct text cells[NAME_CELLS];
	double heaviest = view->row_count ? (double)(view_row(0)->weight ?: 1) : 1;
	struct layout at;
	int rows;

	display->rows_shown = MAX(LINES - top - 3, 0);
	scroll_into_range(display);
	rows = MIN(display->rows_shown, (int)view->row_count - display->first_row);

	at = lay_out(display, rows);
	draw_head(display, top, rows, &at);
	for (int i = 0, y = top + 2; i < rows; i++, y++) {
		const struct ipring_flow_record *row = view_row(display->first_row + i);
		bool chosen = view_has_groups(view) && display->first_row + i == view->cursor;

		if (chosen)
			write_at(y, 0, A_BOLD, ">");
		fit_names(view, row, at.name_widths, cells);
		draw_names(y, at.names, chosen ? A_BOLD : 0, at.name_widths, cells);
		draw_amounts(display, y, &at, row);
		if (at.tcp < at.drops && row->tcp)
			draw_tcp_counts(display, y, &at, row->tcp);
		if (row->kernel_drops)
			draw_drops(display, y, &at, row->kernel_drops);
		if (!row->kernel_drops || !has_room_for_reasons(&at))
			draw_bar(display, y, at.bar + 1, row, heaviest);
	}
}
