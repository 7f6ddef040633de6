/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * Makes sure that a stop signal ends the program, whichever pipe, socket or terminal a write is
 * blocked on. A reader that takes data is waited for; one that takes none is cut off, and writes
 * to it then fail.
 */
#include "consumer.h"

/* With owns_screen, a terminal that is cut off gets its present modes back. */
int watchdog_init(struct output *const *outputs, unsigned int count, bool owns_screen);

/* For the handler of a stop signal. The first begins the watch, and a second ends the waiting. */
void watchdog_signalled(void);

/* Call before the outputs go away. Standard error is still watched. */
void watchdog_forget_outputs(void);
