/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The picture on the screen. */
#include "display.h"

void screen_draw(struct display *display);
int screen_graphed_interface(const struct display *display);
