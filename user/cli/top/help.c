// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "top.h"

#include <curses.h>
#include <sys/param.h>

#define TERM_WIDTH 14

/* clang-format off */
static const struct help_line {
	const char *term, *meaning; /* without a meaning, a heading; without a term, the bars */
} page[] = {
	{ "Keys", NULL },
	{ "g  c h p i", "group: in turn; by conversation, host, port or interface" },
	{ "o  O", "by program, then process, cgroup and user; by container" },
	{ "enter  esc", "open the group at the > mark; clear the search, or go back" },
	{ "/", "search: conversations that have all the words, and their sum" },
	{ "s  tab", "sort by the next column; graph the next interface" },
	{ "a", "show or hide idle rows, which have been silent for 5 seconds" },
	{ "up down j k", "move; also page up, page down, home and end" },
	{ "space  q", "pause the screen while counting goes on; quit" },
	{ "Legend", NULL },
	{ NULL, "incoming and outgoing, as a share of the first row" },
	{ "LOCAL REMOTE", "this host's end and the other; .. shortens an address" },
	{ "bit/s  total", "in the last interval; since the row appeared; k is 1000" },
	{ "(unknown)", "no known owner; (several) share a socket; (host) has no container" },
	{ "other", "what has no row: silent for a minute, broken, or one too many" },
	{ "DROPS qdisc", "what the kernel discarded; what a shaped or full link really sent" },
	{ "dropped  cpu", "packets that ipring missed; its process's share of one core" },
	{ "With --tcp", NULL },
	{ "t", "show TCP's counts, its times or the traffic, where not all fit" },
	{ "retransmits", "segments sent again; like the rest, since the row appeared" },
	{ "RESET WIN", "resets; zero windows, with which a receiver says that it is full" },
	{ "REPLY SHAKE", "SYNs that got no answer; the mean time from SYN to the final ACK" },
	{ "RTT response", "the path's mean round trip; how long the server takes to answer" },
};
/* clang-format on */

static void draw_line(const struct display *display, int y, const struct help_line *line)
{
	if (!line->meaning) {
		write_at(y, 0, A_REVERSE, "%-*s", COLS, line->term);
		return;
	}
	if (line->term)
		write_at(y, 0, A_BOLD, "%s", line->term);
	else
		for (int x = 0; x < 6; x++)
			write_bar_cell(display, y, x, x < 3 ? IN : OUT);
	write_at(y, TERM_WIDTH, 0, "%s", line->meaning);
}

void draw_help(struct display *display)
{
	int count = ARRAY_SIZE(page), shown = MIN(count, LINES - 1);

	display->first_help_line = MAX(MIN(display->first_help_line, count - shown), 0);
	for (int y = 0; y < shown; y++)
		draw_line(display, y, &page[display->first_help_line + y]);
	write_at(LINES - 1, 0, A_BOLD, "%sany %skey goes back",
		 shown < count ? "up/down scroll  " : "", shown < count ? "other " : "");
}
