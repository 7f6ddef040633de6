/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The terminal of the full-screen view. */
#include "draw.h"

/* Leaves the terminal as it is until the first draw. */
int screen_open(struct display *display);
/* Gives the terminal back. Accepts a screen that is not open. */
void screen_close(struct display *display);

/* Acts on the waiting keys, and redraws after any. Returns false to quit. */
bool screen_take_keys(struct display *display);
