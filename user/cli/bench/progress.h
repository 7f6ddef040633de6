/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* On standard error: a bar on a terminal, and elsewhere a line for each new step. */
void show_progress(const char *step, double fraction);
void end_progress(void);
