/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include "lines_options.h"
#include "run/consumer.h"

/* Makes the consumer that prints a line for each packet. It must be closed even if this fails. */
int printer_create(struct consumer *consumer, const struct lines_options *options);
