/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* A packet's bytes under its line, laid out as by tcpdump's -A, -x and -X. */
#include "cli.h"
#include "lines_options.h"

/* Each row begins with a newline, and the last is left open. */
char *put_packet_bytes(char *to, const struct lines_options *options,
		       const struct ipring_packet *packet);
