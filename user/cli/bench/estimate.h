/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The benchmark's statistics. */
#include <stddef.h>

/*
 * Neighbouring samples share the machine's load and a TCP connection's state, so their scatter
 * says little about the next run. A run is therefore cut into parts, and the parts are compared.
 */
#define RUN_PARTS 20

struct estimate {
	double mean;
	double spread; /* a like run's mean lies this near, 95 times in 100 */
};

/* Of about the middle 80% of the values, which it sorts. */
double trimmed_mean(double *values, size_t count);

struct estimate estimate_from(const double parts[RUN_PARTS]);

/* The spread, where work that one part leaves undone is charged to the next. */
double lagging_spread(const double parts[RUN_PARTS]);
