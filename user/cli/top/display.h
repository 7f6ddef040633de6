/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The state of the screen, and the strokes that all of its parts are drawn with. */
#include "columns.h"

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
	bool prefers_tcp; /* its columns to those of the traffic, where both do not fit */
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

/* One cell, of however many bytes. */
void write_cell(int y, int x, int attributes, const char *cell);

/* The two directions differ in shape too, for terminals without colour. */
void write_bar_cell(const struct display *display, int y, int x, int dir);
