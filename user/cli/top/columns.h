/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The columns that name a row of the table, and how they share the screen's width. */
#include "cells.h"
#include "view.h"

#define ROW_NAME_SIZE (NAME_CELLS * sizeof(struct text))

extern const struct text name_headings[NAME_CELLS];

/* The cells that a row of this group shows, in one line of less than ROW_NAME_SIZE. */
char *put_group_name(char *to, const struct view *view, const struct ipring_flow_record *record);

/*
 * Sets the columns' widths for these rows, each with the space after it; 0 leaves one out. Returns
 * their sum, which is within room if that can be done. is_tcp says that the protocol goes without
 * saying.
 */
int measure_names(const struct view *view, int first, int count, int room, bool is_tcp,
		  int *widths);

/* A row's cells, with IPv6 addresses and the process's name shortened to those widths. */
void fit_names(const struct view *view, const struct ipring_flow_record *record, const int *widths,
	       struct text *cells);
