/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* One line a packet, as text or JSON. */
#include "line.h"
#include "run/consumer.h"

/* Makes the consumer that prints a line for each packet. It must be closed even if this fails. */
int printer_create(struct consumer *consumer, const struct lines_options *options);

/* The part of that which opens standard output, and sets *handler for options->format. */
int lines_open(struct lines *lines, const struct lines_options *options, ipring_handler *handler);
