/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* What "flows" and "top" need of the bound on memory. */
#include "interval_timer.h"

/*
 * Settles the budget, and lowers *rows to as many conversations as fit. screen_row_cost is what
 * the screen adds for each row that it can show, or 0.
 */
int settle_capacity(const struct meter_options *options, size_t screen_row_cost, uint32_t *rows);
