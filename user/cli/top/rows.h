/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The table on the screen. */
#include "display.h"

/* Whether the screen is wide enough for the columns of --tcp beside those of the traffic. */
bool shows_all_columns(void);

/* Fills the lines from top to the last but one, and keeps the scrolling within the rows. */
void draw_rows(struct display *display, int top);
