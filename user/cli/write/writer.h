/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include "args/options.h"

/* Runs the capture with -w: a pcapng file, or several in rotation. */
int write_capture(const struct options *options);
