/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The page of keys, and the legend. */
#include "display.h"

/* Fills the screen, and keeps the scrolling within the page. */
void draw_help(struct display *display);
