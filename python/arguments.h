/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include "module.h"

#define DIRECTIONS 3

/* The arguments of Sniffer or Flows. The handlers in the options are left to set. */
struct arguments {
	enum taker { SNIFFER = 1, FLOWS = 2, BOTH = SNIFFER | FLOWS } taker;
	struct ipring_options options;
	struct ipring_flows_options flows;
	PyObject *callbacks[DIRECTIONS]; /* borrowed or NULL, by enum ipring_direction */
	double duration;		 /* in seconds, or 0 */
	uint32_t direction;		 /* the only one wanted, or 0 */
	uint64_t buffer_size, memory, latency_ms;
	bool promisc, reassemble, process, names, tcp, low_precision, children, drops;
	/* These own the strings in options. */
	PyObject *interfaces, *file, *netns, *local;
	PyObject *chosen;	       /* a list of bytes, or NULL */
	struct ipring_choice *choices; /* points into them */
	PyObject *more_files;	       /* a list of bytes, or NULL */
	const char **more_paths;       /* points into them */
	PyObject *feed;		       /* an ipring._feed.Feed if the file is an object, or NULL */
};

/* Returns -1 with an exception set. arguments begins with only taker set. Always release it. */
int arguments_parse(struct arguments *arguments, PyObject *args, PyObject *named);
void arguments_release(struct arguments *arguments);
