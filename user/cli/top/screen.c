// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "screen.h"

#include <curses.h>
#include <langinfo.h>
#include <locale.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "run/messages.h"

static void restore_and_die(int signal)
{
	endwin();
	raise(signal);
}

int screen_open(struct display *display)
{
	const int fatal[] = { SIGQUIT, SIGABRT, SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGUSR2, SIGXCPU };
	const struct sigaction action = { .sa_handler = restore_and_die, .sa_flags = SA_RESETHAND };
	int err = view_init(&display->view);

	if (err)
		return err;
	setlocale(LC_CTYPE, "");
	display->unicode = !strcmp(nl_langinfo(CODESET), "UTF-8");
	display->graphed = -1;
	display->terminal = newterm(NULL, stdout, stdin);
	if (!display->terminal)
		return failure(-ENOTTY,
			       "unknown terminal type '%s': set TERM, or use --format text",
			       getenv("TERM") ?: "");
	for (size_t i = 0; i < ARRAY_SIZE(fatal); i++)
		sigaction(fatal[i], &action, NULL);
	cbreak();
	noecho();
	nodelay(stdscr, true);
	keypad(stdscr, true);
	set_escdelay(25);
	curs_set(0);
	display->colour = !*(getenv("NO_COLOR") ?: "") && has_colors() && start_color() == OK &&
			  use_default_colors() == OK;
	if (display->colour) {
		init_pair(COLOUR_IN, COLOR_GREEN, -1);
		init_pair(COLOUR_OUT, COLOR_CYAN, -1);
		init_pair(COLOUR_ALARM, COLOR_RED, -1);
	}
	endwin();
	return 0;
}

void screen_close(struct display *display)
{
	if (display->terminal) {
		endwin();
		delscreen(display->terminal);
		display->terminal = NULL;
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

static void take_key(struct display *display, int key)
{
	static const char groupings[] = "chpi";
	const char *grouping = key > 0 && key < 128 ? strchr(groupings, key) : NULL;
	struct view *view = &display->view;

	if (grouping || key == 'g' || key == 's') {
		if (key == 's')
			view->order = (view->order + 1) % ORDERS;
		else if (key == 'g')
			view->grouping = (view->grouping + 1) % GROUPINGS;
		else
			view->grouping = grouping - groupings;
		display->first_row = 0;
		view_arrange(view);
	} else if (key == ' ' || key == 'P') {
		display->paused = !display->paused;
	} else if (key == '\t') {
		graph_next_interface(display);
	} else if (key == KEY_DOWN || key == 'j' || key == KEY_NPAGE) {
		display->first_row += key == KEY_NPAGE ? display->rows_shown : 1;
	} else if (key == KEY_UP || key == 'k' || key == KEY_PPAGE) {
		display->first_row -= key == KEY_PPAGE ? display->rows_shown : 1;
	} else if (key == KEY_HOME || key == KEY_END || key == 'G') {
		display->first_row = key == KEY_HOME ? 0 : (int)view->ranked_count;
	}
}

bool screen_take_keys(struct display *display)
{
	bool any = false;

	for (int key; (key = getch()) != ERR; any = true) {
		if (key == 'q' || key == 'Q')
			return false;
		take_key(display, key);
	}
	if (any)
		screen_draw(display);
	return true;
}
