/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include "args/command.h"

extern const struct command attach_command;

/* A line without a command, as tcpdump takes it: a filter may come where attach has IFACE. */
extern const struct command unnamed_command;
