// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "bench.h"

#include <stdio.h>
#include <unistd.h>

#include "cli.h"
#include "run/messages.h"

#define PROGRESS_WIDTH 30

static const char *shown_step;
static int shown_width;

void show_progress(const char *step, double fraction)
{
	int width = (int)(PROGRESS_WIDTH * (fraction < 1 ? fraction : 1));

	if (step == shown_step && width == shown_width)
		return;
	if (isatty(STDERR_FILENO))
		fprintf(stderr, "\r\033[Kipring: %s [%-*.*s]", step, PROGRESS_WIDTH, width,
			"##############################");
	else if (step != shown_step)
		say("%s", step);
	shown_step = step;
	shown_width = width;
}

void end_progress(void)
{
	if (shown_step && isatty(STDERR_FILENO))
		fputs("\r\033[K", stderr);
	shown_step = NULL;
}
