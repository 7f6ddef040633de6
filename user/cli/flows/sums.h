/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* An interval's rows, summed by group. */
#include "group.h"
#include "interval.h"

struct sums {
	enum grouping grouping;
	struct flow_hash groups; /* with --tcp's counts, if they were asked for */
};

/* Takes no memory for conversations, which the flow table has. sums_free() is due even if this
 * fails. */
int sums_init(struct sums *sums, const struct flow_table *table, enum grouping grouping, bool tcp);
void sums_free(struct sums *sums);

/* Replaces the groups with those of this interval. */
void sums_take(struct sums *sums, const struct interval *interval);
