/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* What the command line says about a benchmark. */
#include "frames.h"
#include "print/lines_options.h"
#include "run/session.h"

#define PEERS_MAX 16
/* Packets a second. Any slower, and the samples of a run would take minutes. */
#define RATE_MIN 100

/* A number that is 0 was not given. */
struct bench_options {
	struct source_options source;
	struct run_options run;
	struct lines_options lines;

	unsigned int preset; /* an index of presets[] */
	enum bench_family family;
	uint64_t frame_size, rate, senders, flows, stall_ms;
	const char *contenders;
	const char *peers[PEERS_MAX]; /* "NAME=COMMAND" */
	unsigned int peer_count;
	bool loss;
};
