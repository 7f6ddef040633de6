/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * What each owner's ended connections came to, so that a group keeps its total for the whole run.
 * When there are too many, the smallest first lose their pid, which leaves every group but the
 * process whole, and then join one row without an owner.
 */
#include "flow_hash.h"
#include "owner_table.h"

#define ENDED_ROWS_MAX 8192

struct ended_totals {
	struct flow_hash hash; /* by key_of_ended(), always with TCP's counts */
	struct ended_row *sorted;
	size_t size; /* of the owners that the rows keep in the owner table */
};

/* ended_totals_free() is due even if this fails, and accepts zeros. */
int ended_totals_init(struct ended_totals *ended);
void ended_totals_free(struct ended_totals *ended);

void ended_totals_add(struct ended_totals *ended, const struct owner_table *owners,
		      const struct conversation *connection, const struct ipring_tcp_counts *tcp);
