/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The sink that prints each record, as text or JSON. */
#include "flow_run.h"

struct record_printer {
	struct output output;
	struct time_cache times[256]; /* by second, since neighbouring records began at any time */
	/* What the records of one interface and interval begin with. */
	char prefix[128 + ESCAPED_SIZE(INTERFACE_NAME_SIZE)];
	size_t prefix_len;
};

/* Gives the run the sink, and its consumer the output. */
int record_printer_add(struct record_printer *printer, struct consumer *consumer);
