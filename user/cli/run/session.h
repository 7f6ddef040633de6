/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Runs one capture, live or from a file, from opening to the last line on standard error. */
#include "consumer.h"
#include "source_options.h"

/* A number that is 0 was not given. */
struct run_options {
	uint64_t duration_ns, stats_ns, memory;
	const char *user;
};

extern const struct option_spec run_group[];

/*
 * Hands each packet to every consumer. An output that fails ends the run, and the others are
 * finished as usual. So does one whose reader leaves, except that a file is read to its end as long
 * as any output still takes it. consumers_close() is left to the caller.
 */
int session_run(const struct source_options *source, const struct run_options *options,
		struct consumers *consumers);

/* Says it during the run: on the screen if there is one, and else on standard error. */
void session_notice(const char *message);
