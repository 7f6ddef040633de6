/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* What the command line says about the lines. */
#include <stdbool.h>

#include "args/spec.h"

/* Each of these is in the order of its option's choices. */
enum format { FORMAT_TEXT, FORMAT_JSON, FORMAT_NONE };
enum time_style { TIME_CLOCK, TIME_EPOCH, TIME_ISO, TIME_NONE, TIME_DELTA, TIME_ELAPSED };
enum precision { PRECISION_MICRO, PRECISION_NANO };

/* Of several, the last here wins, as in tcpdump. */
enum bytes_style { BYTES_NONE, BYTES_ASCII, BYTES_HEX, BYTES_HEX_ASCII };

struct lines_options {
	unsigned int format;
	bool format_given;
	unsigned int time_style;
	unsigned int time_letters; /* how many times -t was given */
	unsigned int precision;
	unsigned int bytes_style;
	bool bytes_with_link; /* the letter of that style was given twice */
	bool number, quiet;
	bool link_addresses, verbose, dns, names, checksums, payload;
	uint32_t tunnels; /* from tunnel_flags() */
};

extern const struct option_spec lines_group[];

/* Works out what the options mean together, once all are parsed. */
int lines_options_settle(struct lines_options *options);
