/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include "args/command.h"
#include "flows/flow_run.h"

extern const struct command flows_command;

/* What "flows" does, and "top" without a screen. */
int print_flows(const struct flow_options *options);
