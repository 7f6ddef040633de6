/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The second half of parsing: the words that are not options, and what options imply together. */
#include "options.h"

/* The interface or file, then the filter. */
int take_operands(struct options *options, int count, char **words);
int settle_options(struct options *options);
