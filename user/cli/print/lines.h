/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* One line a packet, as text or JSON. */
#include "line.h"

/* Opens standard output, and sets *handler for options->format. */
int lines_open(struct lines *lines, const struct lines_options *options, ipring_handler *handler);
