/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * Makes sure that a stop signal ends the program, whichever pipe, socket or terminal a write is
 * blocked on. Readers are waited for while any of them takes data. After that they are cut off,
 * and writes to them fail.
 */
#include "consumer.h"

/* With owns_screen, a terminal that is cut off gets its present modes back. */
void watchdog_init(struct output *const *outputs, unsigned int count, bool owns_screen);

/* For a signal handler, at the first stop signal and each second after it. */
void watchdog_tick(void);

/* For the same: cuts off the outputs now, and a stalled standard error at the next tick. */
void watchdog_give_up(void);

/* Call before the outputs go away. Standard error is still watched. */
void watchdog_forget_outputs(void);
