// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* "attach" and "read", which differ only in where the library gets the packets. */
#include "print/lines.h"
#include "run/session.h"
#include "write/writer.h"

static int print_lines(const struct options *options)
{
	static struct lines lines;
	struct consumer consumer = { .ctx = &lines, .output = &lines.output };
	int err = lines_open(&lines, &options->lines, &consumer.on_packet);

	if (!err)
		err = session_run(options, &consumer);

	output_close(&lines.output);
	return err;
}

int command_capture(struct options *options)
{
	return options->write ? write_capture(options) : print_lines(options);
}
