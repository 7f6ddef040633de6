// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include <curses.h>
#include <inttypes.h>
#include <sys/param.h>

#include "top.h"

#define INNER_DISCOUNT 8

/* Most of its traffic is that of containers behind it, for which its "in" is "out". */
static bool is_inner(const struct interface_view *shown)
{
	return 2 * shown->interface.remote_owner_bytes >
	       shown->interface.total_bytes[IN] + shown->interface.total_bytes[OUT];
}

/* The busiest. An uplink goes before the veth and the bridge that carry the same bytes. */
int screen_graphed_interface(const struct display *display)
{
	const struct view *view = &display->view;
	uint64_t most = 0;
	int busiest = 0;

	if (display->graphed >= 0)
		return display->graphed;
	for (uint32_t i = 0; i < view->interface_count; i++) {
		const struct interface_view *shown = &view->interfaces[i];
		uint64_t bytes =
			shown->interface.total_bytes[IN] + shown->interface.total_bytes[OUT];

		if (is_inner(shown))
			bytes /= INNER_DISCOUNT;
		if (bytes > most) {
			most = bytes;
			busiest = (int)i;
		}
	}
	return busiest;
}

static void draw_title(const struct display *display, const struct interface_view *shown)
{
	const char *names = display->source->interfaces;
	char status[64], title[ESCAPED_SIZE(64)];
	int len = snprintf(status, sizeof(status), " %sdropped %" PRIu64 "  cpu %.1f%%",
			   display->paused ? "PAUSED  " : "", display->stats.dropped,
			   100 * display->cpu_share);

	*escape(title, names, strnlen(names, 64), ESCAPE_MESSAGE) = '\0';
	if (!*shown->interface.name || !strcmp(names, shown->interface.name))
		write_at(0, 0, A_BOLD, "ipring top %s", title);
	else
		write_at(0, 0, A_BOLD, "ipring top %s  graph: %s (tab)", title,
			 name_of(&shown->interface).text);
	write_at(0, MAX(COLS - len, 0),
		 display->stats.dropped ? A_BOLD | colour_of(display, COLOUR_ALARM) : 0, "%s",
		 status);
}

static void draw_graph(const struct display *display, const struct interface_view *shown, int dir,
		       int height)
{
	static const char *const blocks[][9] = {
		{ " ", "_", "_", ".", ".", ":", ":", "#", "#" },
		{ " ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" },
	};
	int width = MIN(COLS / 2 - 1, HISTORY_LEN), left = dir * (COLS / 2 + 1);
	int colour = colour_of(display, COLOUR_IN + dir);
	const struct ipring_amount *recent = &shown->interface.amounts[dir];
	const double *history = shown->bytes_per_second[dir];
	double seconds = display->view.seconds, peak = 0;

	for (int age = 0; age < width; age++)
		peak = MAX(peak, history[age]);
	/* On a narrow screen, the incoming side's text runs into this one's. */
	for (int y = 1; y <= 2 && dir == OUT; y++)
		write_at(y, left - 1, 0, "%*s", COLS, "");
	write_at(1, left, A_BOLD | colour, "%-3s %5s bit/s  %5s packets/s",
		 dir == IN ? "in" : "out", scaled(8 * (double)recent->bytes / seconds).text,
		 scaled((double)recent->packets / seconds).text);
	write_at(2, left, 0, "peak %s bit/s  total %s bytes", scaled(8 * peak).text,
		 scaled((double)shown->interface.total_bytes[dir]).text);
	for (int age = 0; age < width && peak > 0; age++) {
		int eighths =
			history[age] > 0 ? MAX((int)(8 * height * history[age] / peak), 1) : 0;

		for (int level = 0; level < height && eighths > 8 * level; level++)
			write_cell(2 + height - level, left + width - 1 - age, colour,
				   blocks[display->unicode][MIN(eighths - 8 * level, 8)]);
	}
}

/* The one that matters most here, as the line has room for no more. */
static const char *more_keys(const struct display *display)
{
	if (view_has_groups(&display->view))
		return "  enter open";
	return display->view.has_tcp && !shows_all_columns() ? "  t columns" : "";
}

static void draw_keys(const struct display *display)
{
	static const char *const orders[] = { "rate",	      "in",	     "out",
					      "total",	      "retransmits", "resets",
					      "zero windows", "unanswered",  "handshake",
					      "rtt",	      "response",    "max response" };
	const struct view *view = &display->view;

	if (display->typing)
		write_at(LINES - 1, 0, A_BOLD,
			 "type part of an address, port, protocol or name  enter keep  esc clear");
	else
		write_at(LINES - 1, 0, A_BOLD,
			 "q quit  ? help  / search  g group: %s  s sort: %s%s",
			 group_spec(view->group)->name, orders[view->order - IPRING_ORDER_BYTES],
			 more_keys(display));
}

/* Says why rows are missing from the table. Returns how many lines it took. */
static int draw_selection(const struct display *display, int y)
{
	const struct view *view = &display->view;
	char search[ESCAPED_SIZE(SEARCH_MAX)], names[ROW_NAME_SIZE];
	int lines = 0;

	if (view->opened.group != IPRING_GROUP_CONVERSATION) {
		*put_group_name(names, view, &view->opened) = '\0';
		write_at(y + lines++, 0, A_BOLD, "%s of %s  (esc goes back)",
			 view_has_groups(view) ? "processes" : "conversations", names);
	}
	if (display->typing || *view->search) {
		*escape(search, view->search, strlen(view->search), ESCAPE_MESSAGE) = '\0';
		write_at(y + lines++, 0, A_BOLD, "search: %s%s", search,
			 display->typing ? "_" : "  (esc clears)");
	}
	if (*view->search)
		write_at(y + lines++, 0, A_BOLD,
			 "found: in %s, out %s bit/s; total in %s, out %s bytes",
			 scaled(8 * (double)view->sum_bytes[IN] / view->seconds).text,
			 scaled(8 * (double)view->sum_bytes[OUT] / view->seconds).text,
			 scaled((double)view->sum_total_bytes[IN]).text,
			 scaled((double)view->sum_total_bytes[OUT]).text);
	return lines;
}

/* The rows and the graph count what the qdisc is offered. Returns how many lines it took. */
static int draw_qdisc(const struct display *display, const struct interface_view *shown, int y)
{
	const struct ipring_flow_interface *interface = &shown->interface;
	double seconds = (double)(interface->sent_ns ?: 1) / NS_PER_SEC;
	double offered = 8 * (double)interface->offered.bytes / display->view.seconds;
	char of_offered[32] = "in all";

	if (!interface->held_back)
		return 0;
	if (interface->has_offered)
		snprintf(of_offered, sizeof(of_offered), "of %.5s offered", scaled(offered).text);
	write_at(y, 0,
		 A_BOLD | colour_of(display, interface->qdisc_dropped ? COLOUR_ALARM : COLOUR_OUT),
		 "qdisc: %s bit/s left, %s; it dropped %s packets/s",
		 scaled(8 * (double)interface->sent.bytes / seconds).text, of_offered,
		 scaled((double)interface->qdisc_dropped / seconds).text);
	return 1;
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

/* Those of all the rows that are selected. Returns how many lines it took. */
static int draw_kernel_drops(const struct display *display, int y)
{
	static const char label[] = "kernel drops: ";
	const struct view *view = &display->view;

	if (view->has_drops)
		write_at(y, 0, A_BOLD, "%s%s", label, view->kernel_drops ? "" : "none");
	if (view->kernel_drops)
		write_drops(display, y, (int)strlen(label), view->kernel_drops);
	return view->has_drops;
}

static void draw_traffic(struct display *display)
{
	const struct interface_view *shown =
		&display->view.interfaces[screen_graphed_interface(display)];
	int graph_height = MIN(MAX((LINES - 8) / 4, 0), 10), top = 3 + graph_height;

	draw_title(display, shown);
	for (int dir = IN; dir <= OUT; dir++)
		draw_graph(display, shown, dir, graph_height);
	if (is_inner(shown))
		write_at(top++, 0, A_BOLD,
			 "%s leads to containers: what comes in on it is what they send",
			 name_of(&shown->interface).text);
	top += draw_qdisc(display, shown, top);
	if (*display->notice) {
		char safe[ESCAPED_SIZE(sizeof(display->notice))];

		*escape(safe, display->notice, strlen(display->notice), ESCAPE_MESSAGE) = '\0';
		write_at(top++, 0, colour_of(display, COLOUR_ALARM), "%s", safe);
	}
	top += draw_passed_over(display, top);
	top += draw_selection(display, top);
	top += draw_kernel_drops(display, top);
	draw_rows(display, top);
	draw_keys(display);
}

void screen_draw(struct display *display)
{
	erase();
	if (display->helping)
		draw_help(display);
	else
		draw_traffic(display);
	refresh();
}
