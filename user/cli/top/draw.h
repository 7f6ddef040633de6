/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The picture on the screen. */
#include "view.h"

struct display {
	struct view view;
	const char *title;
	char notice[sizeof(struct ipring_error)];
	struct ipring_stats stats;
	double cpu_share;
	int graphed; /* the interface that the user chose, or -1 for the busiest */
	int first_row, rows_shown;
	bool paused, unicode, colour;
	void *terminal; /* ncurses's SCREEN */
};

enum { COLOUR_IN = 1, COLOUR_OUT, COLOUR_ALARM };

void screen_draw(struct display *display);
int screen_graphed_interface(const struct display *display);
