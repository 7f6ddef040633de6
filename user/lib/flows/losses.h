/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* What a live interval's rows do not show: packets that ipring lost, and what the qdiscs did. */
#include "flow_table.h"

/* Begins zeroed. */
struct losses {
	struct flow_table *table;
	struct ipring *capture;
	uint64_t dropped; /* so far */
	struct qdiscs qdiscs;
	bool reads_qdiscs;
	/* The last answer was late. Asking anew would lose it, and perhaps each one after it. */
	bool overdue;
	uint64_t asked_ns;	  /* 0 until the qdiscs have been asked about this interval */
	uint64_t earlier_read_ns; /* of their last answer, for an interface that is new since */
};

/* Meets the capture's interfaces. losses_close() is due even if this fails. */
int losses_open(struct losses *losses, struct flow_table *table, struct ipring *capture,
		bool sees_outgoing);
void losses_close(struct losses *losses);

/*
 * Call when an interval is due, and again each LOSSES_RETRY_NS while it returns -EAGAIN. It gives
 * up on the qdiscs before long; their counts then go to a later interval.
 */
int losses_prepare(struct losses *losses, bool last);
#define LOSSES_RETRY_NS NS_PER_MS

/* Fills in each interface's losses, and makes its "other" row active if it has any to tell. */
void losses_take(struct losses *losses, int64_t end_ns, bool counts_all_offered);
