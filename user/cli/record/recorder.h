/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * The flight recorder: -w with --before. It holds recent packets in a window, and at a trigger has
 * the writer store them, and those that follow, as an incident.
 */
#include "run/run.h"
#include "write/output_files.h"

/* Like writer_create(), whose place it takes. */
int recorder_create(struct consumer *consumer, const struct writer_options *options,
		    const struct ipring_options *source, const char *user_name);
