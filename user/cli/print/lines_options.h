/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* What the command line says about the lines. */
#include <stdbool.h>

/* Each of these is in the order of its option's choices. */
enum format { FORMAT_TEXT, FORMAT_JSON, FORMAT_NONE };
enum time_style { TIME_CLOCK, TIME_EPOCH, TIME_ISO };

struct lines_options {
	unsigned int format;
	unsigned int time_style;
	bool link_addresses, verbose, dns, checksums, payload;
};
