/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The commands, each in a file of its name. main.c lists them. */
#include "args/args.h"

extern const struct command attach_command, bench_command, detach_command, drops_command,
	flows_command, read_command, top_command;

/* What "flows" does, and "top" without a screen. */
struct flow_options;
int print_flows(const struct flow_options *options);
