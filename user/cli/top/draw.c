// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include <curses.h>
#include <inttypes.h>
#include <sys/param.h>

#include "draw.h"
#include "names.h"

#define NUMBER_WIDTH 6
#define BAR_MIN	     4

/* Three digits and a power of 1,000. */
static struct text scaled(double value)
{
	static const char *const prefixes[] = { "", "k", "M", "G", "T", "P", "E" };
	struct text out;
	size_t power = 0;
	int decimals = 0;

	for (; value >= 999.5 && power < ARRAY_SIZE(prefixes) - 1; power++)
		value /= 1000;
	if (power && value < 99.95)
		decimals = value < 9.995 ? 2 : 1;
	snprintf(out.text, sizeof(out.text), "%.*f%s", decimals, value, prefixes[power]);
	return out;
}

static int colour_of(const struct display *display, int colour)
{
	return display->colour ? (int)COLOR_PAIR(colour) : 0;
}

/* Never wraps into the next line. */
__attribute__((format(printf, 4, 5))) static void write_at(int y, int x, int attributes,
							   const char *format, ...)
{
	char line[1024];
	va_list args;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	attrset(attributes);
	if (x < COLS)
		mvaddnstr(y, x, line, COLS - x);
}

/* One cell, of however many bytes. */
static void write_cell(int y, int x, int attributes, const char *cell)
{
	attrset(attributes);
	mvaddstr(y, x, cell);
}

int screen_graphed_interface(const struct display *display)
{
	const struct view *view = &display->view;
	uint64_t most = 0;
	int busiest = 0;

	if (display->graphed >= 0)
		return display->graphed;
	for (uint32_t i = 0; i < view->interface_count; i++) {
		const struct conversation *sum = &view->interfaces[i].sum;

		if (total_bytes(sum, IN) + total_bytes(sum, OUT) > most) {
			most = total_bytes(sum, IN) + total_bytes(sum, OUT);
			busiest = (int)i;
		}
	}
	return busiest;
}

static void draw_title(const struct display *display, const struct interface_view *shown)
{
	char status[64], title[ESCAPED_SIZE(64)];
	int len = snprintf(status, sizeof(status), " %sdropped %" PRIu64 "  cpu %.1f%%",
			   display->paused ? "PAUSED  " : "", display->stats.dropped,
			   100 * display->cpu_share);

	*escape(title, display->title, strnlen(display->title, 64), ESCAPE_MESSAGE) = '\0';
	if (!strcmp(display->title, shown->interface.name))
		write_at(0, 0, A_BOLD, "ipring top %s", title);
	else
		write_at(0, 0, A_BOLD, "ipring top %s  graph: %s (tab)", title,
			 name_of(&shown->interface).text);
	write_at(0, MAX(COLS - len, 0),
		 display->stats.dropped ? A_BOLD | colour_of(display, COLOUR_ALARM) : 0, "%s",
		 status);
}

static void draw_graph(const struct display *display, const struct interface_view *shown, int way,
		       int height)
{
	static const char *const blocks[][9] = {
		{ " ", "_", "_", ".", ".", ":", ":", "#", "#" },
		{ " ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" },
	};
	int width = MIN(COLS / 2 - 1, HISTORY_LEN), left = way * (COLS / 2 + 1);
	int colour = colour_of(display, COLOUR_IN + way);
	const struct amount *recent = &shown->sum.recent[way];
	const double *history = shown->bytes_per_second[way];
	double seconds = display->view.seconds, peak = 0;

	for (int age = 0; age < width; age++)
		peak = MAX(peak, history[age]);
	/* On a narrow screen, the incoming side's text runs into this one's. */
	for (int y = 1; y <= 2 && way == OUT; y++)
		write_at(y, left - 1, 0, "%*s", COLS, "");
	write_at(1, left, A_BOLD | colour, "%-3s %5s bit/s  %5s packets/s",
		 way == IN ? "in" : "out", scaled(8 * (double)recent->bytes / seconds).text,
		 scaled((double)recent->packets / seconds).text);
	write_at(2, left, 0, "peak %s bit/s  total %s bytes", scaled(8 * peak).text,
		 scaled((double)total_bytes(&shown->sum, way)).text);
	for (int age = 0; age < width && peak > 0; age++) {
		int eighths =
			history[age] > 0 ? MAX((int)(8 * height * history[age] / peak), 1) : 0;

		for (int level = 0; level < height && eighths > 8 * level; level++)
			write_cell(2 + height - level, left + width - 1 - age, colour,
				   blocks[display->unicode][MIN(eighths - 8 * level, 8)]);
	}
}

static void draw_names(int y, int attributes, const int *widths, const struct text *names)
{
	for (int cell = 0, x = 0; cell < NAME_CELLS; x += widths[cell++])
		if (widths[cell])
			write_at(y, x, attributes, "%.*s", widths[cell] - 1, names[cell].text);
}

/* Incoming, then outgoing; they differ in shape too, for terminals without colour. */
static void draw_bar(const struct display *display, int y, int x, const struct ranked *ranked)
{
	static const char *const cells[][2] = { { "<", ">" }, { "█", "▒" } };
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
			write_cell(y, x, colour_of(display, COLOUR_IN + way),
				   cells[display->unicode][way]);
	}
}

static void draw_table(struct display *display, int top)
{
	const struct view *view = &display->view;
	int count = (int)view->ranked_count, widths[NAME_CELLS], rows, x, width;
	struct text cells[NAME_CELLS];

	display->rows_shown = MAX(LINES - top - 3, 0);
	display->first_row = MAX(MIN(display->first_row, count - display->rows_shown), 0);
	rows = MIN(display->rows_shown, count - display->first_row);
	x = measure_names(view, view->ranking + display->first_row, rows, COLS - 4 * NUMBER_WIDTH,
			  widths);
	width = NUMBER_WIDTH + (x + 4 * (NUMBER_WIDTH + 1) + 1 + 2 * BAR_MIN <= COLS);

	write_at(top, 0, A_REVERSE, "%*s", COLS, "");
	write_at(top + 1, 0, A_REVERSE, "%*s", COLS, "");
	write_at(top, x, A_REVERSE, "%*s%*s", 2 * width, "bit/s", 2 * width, "total bytes");
	write_at(top, 0, A_REVERSE, "%d-%d of %d", display->first_row + !!rows,
		 display->first_row + rows, count);
	draw_names(top + 1, A_REVERSE, widths, name_headings);
	write_at(top + 1, x, A_REVERSE, "%*s%*s%*s%*s", width, "IN", width, "OUT", width, "IN",
		 width, "OUT");
	for (int i = 0, y = top + 2; i < rows; i++, y++) {
		const struct ranked *ranked = &view->ranking[display->first_row + i];

		fit_names(view, &ranked->row->key, widths, cells);
		draw_names(y, 0, widths, cells);
		for (int way = IN; way <= OUT; way++) {
			write_at(y, x + way * width, colour_of(display, COLOUR_IN + way), "%*s",
				 width,
				 scaled(8 * (double)ranked->row->recent[way].bytes / view->seconds)
					 .text);
			write_at(y, x + (2 + way) * width, 0, "%*s", width,
				 scaled((double)total_bytes(ranked->row, way)).text);
		}
		draw_bar(display, y, x + 4 * width + 1, ranked);
	}
}

static void draw_help(const struct display *display)
{
	static const char *const groupings[] = { "conversation", "host", "port", "interface" };
	static const char *const orders[] = { "rate", "in", "out", "total" };

	write_at(LINES - 1, 0, A_BOLD,
		 "q quit  g group: %s  s sort: %s  space pause  up/down scroll",
		 groupings[display->view.grouping], orders[display->view.order]);
}

/* Returns how many lines it took. */
static int draw_passed_over(const struct display *display, int y)
{
	static const char *const kinds[] = { "IPv4", "IPv6", "other" };
	const uint64_t counts[] = { display->stats.passed_over_ipv4,
				    display->stats.passed_over_ipv6,
				    display->stats.passed_over_other };
	char list[ARRAY_SIZE(kinds) * sizeof(", 1.00k other")];
	int len = 0;

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (counts[i])
			len += sprintf(list + len, "%s%.5s %s", len ? ", " : "",
				       scaled((double)counts[i]).text, kinds[i]);
	if (len)
		write_at(y, 0, A_BOLD, "packets passed over: %s; --family all would count them",
			 list);
	return len > 0;
}

void screen_draw(struct display *display)
{
	const struct interface_view *shown =
		&display->view.interfaces[screen_graphed_interface(display)];
	int graph_height = MIN(MAX((LINES - 8) / 4, 0), 10), top = 3 + graph_height;

	erase();
	draw_title(display, shown);
	for (int way = IN; way <= OUT; way++)
		draw_graph(display, shown, way, graph_height);
	if (*display->notice) {
		char safe[ESCAPED_SIZE(sizeof(display->notice))];

		*escape(safe, display->notice, strlen(display->notice), ESCAPE_MESSAGE) = '\0';
		write_at(top++, 0, colour_of(display, COLOUR_ALARM), "%s", safe);
	}
	top += draw_passed_over(display, top);
	draw_table(display, top);
	draw_help(display);
	refresh();
}
