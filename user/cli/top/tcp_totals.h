/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The screen shows what --tcp has counted since each row appeared, since such events are rare. */
#include "flows/tally.h"
#include "flows/tcp_counts.h"

struct tcp_totals {
	struct tcp_table latest; /* goes on through a pause */
	struct tcp_table spare;	 /* where the next latest is put together */
	struct tcp_table shown, groups;
	uint32_t *indexes; /* of the interfaces that latest is about, by the tally's number */
};

/* tcp_totals_free() is due even if this fails, and accepts zeros. */
int tcp_totals_init(struct tcp_totals *totals, uint32_t rows);
void tcp_totals_free(struct tcp_totals *totals);

/* Adds an interval. The counts of a row that the tally has forgotten go to "other", as its bytes.
 */
void tcp_totals_extend(struct tcp_totals *totals, const struct tally *tally,
		       const struct tcp_table *recent);
