/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* What "attach" and "read" share: each packet becomes a line, goes into a file, or both. */
#include "print/print.h"
#include "run/run.h"
#include "write/output_files.h"

struct dump_options {
	struct source_options source;
	struct run_options run;
	struct lines_options lines;
	struct writer_options writer;
	bool as_tcpdump; /* the line has no command */
};

/* The source has been named, and the words are the filter. */
int dump_packets(struct dump_options *options, int count, char **words);
