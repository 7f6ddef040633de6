/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The columns that name a row of the table, and how they share the screen's width. */
#include "print/append.h"
#include "print/escape.h"
#include "view.h"

struct text {
	char text[ESCAPED_SIZE(IFNAMSIZ) + PUT_SLACK];
};

enum { IFACE_CELL, LOCAL_CELL, REMOTE_CELL, PROTO_CELL, NAME_CELLS };

extern const struct text name_headings[NAME_CELLS];

struct text name_of(const struct interface *interface);

/*
 * Sets the columns' widths for these rows, each with the space after it; 0 leaves one out. Returns
 * their sum, which is within room if that can be done.
 */
int measure_names(const struct view *view, const struct ranked *rows, int count, int room,
		  int *widths);

/* A row's cells, with IPv6 addresses shortened to those widths. */
void fit_names(const struct view *view, const struct key *key, const int *widths,
	       struct text *cells);
