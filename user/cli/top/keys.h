/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* What the keys do. */
#include "display.h"

/* Takes what getch() returned. Returns false to quit. */
bool take_key(struct display *display, int key);
