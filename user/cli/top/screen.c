// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "top.h"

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

bool screen_take_keys(struct display *display)
{
	bool any = false;

	for (int key; (key = getch()) != ERR; any = true)
		if (!take_key(display, key))
			return false;
	if (any)
		screen_draw(display);
	return true;
}
