// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "lines.h"
#include "session.h"

int command_attach(struct options *options)
{
	static struct lines lines;
	struct consumer consumer = { .ctx = &lines, .output = &lines.output };
	int status =
		lines_open(&lines, options, &consumer.on_packet) ?: session_run(options, &consumer);

	output_close(&lines.output);
	return status;
}
