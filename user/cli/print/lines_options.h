/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* What the command line says about the lines. */
#include <stdbool.h>

#include "args/spec.h"

/* Each of these is in the order of its option's choices. */
enum format { FORMAT_TEXT, FORMAT_JSON, FORMAT_NONE };
enum time_style { TIME_CLOCK, TIME_EPOCH, TIME_ISO };

struct lines_options {
	unsigned int format;
	bool format_given;
	unsigned int time_style;
	unsigned int time_letters; /* how many times -t was given */
	bool link_addresses, verbose, dns, checksums, payload;
};

extern const struct option_spec lines_group[];

/* Works out what the options mean together, once all are parsed. */
int lines_options_settle(struct lines_options *options);
