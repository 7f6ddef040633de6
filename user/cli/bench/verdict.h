/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The costs of one run, which of them may be compared, and the sentence that sums them up. */
#include "measure.h"

struct results {
	const struct workload *workload;
	const struct contender *contenders;
	unsigned int count;
	struct cost costs[CONTENDERS_MAX + 1];
};

double total_ns(const struct cost *cost);
bool is_noisy(const struct cost *cost);
bool lost_packets(const struct results *results, unsigned int i);

/* Contender i's cost over the baseline's, or NAN where it would mislead. */
double ratio_of(const struct results *results, unsigned int i, unsigned int baseline);

/*
 * The contender that does the same work as i: ipring's own, or else the first. A peer's work is
 * unknown, so its baseline is the first contender of all.
 */
unsigned int baseline_of(const struct results *results, unsigned int i);

/* Whether packets went out clearly slower than the workload asked. */
bool fell_behind(const struct results *results);

/* Such as "64-byte frames, incoming". */
void print_traffic(const struct workload *workload);

/* One sentence on one line, which stands without the table. */
void print_verdict(const struct results *results);
