/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* What the command line says about a benchmark. */
#include "frames.h"
#include "print/lines_options.h"
#include "run/session.h"

/* In the order of the option's choices. */
enum preset { PRESET_FLOOD, PRESET_DOWNLOAD, PRESET_BULK, PRESET_MIX, PRESET_VXLAN };

#define PEERS_MAX 16
#define RATE_MIN                                                                         \
	100 /* packets a second; any slower, and the samples of a run would take minutes \
	     */

/* A number that is 0 was not given. */
struct bench_options {
	struct source_options source;
	struct run_options run;
	struct lines_options lines;

	unsigned int preset;
	enum bench_family family;
	uint64_t frame_size, rate, senders, flows, stall_ms;
	const char *contenders;
	const char *peers[PEERS_MAX]; /* "NAME=COMMAND" */
	unsigned int peer_count;
	bool loss;
};
