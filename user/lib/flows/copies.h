/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * With "any", a packet that crosses a veth, a bridge and the uplink is in a row on each. This finds
 * the copies, from an interval's rows alone. A record, which is one direction of a row, is a copy
 * only if the interval has another that stands for it, so traffic within the host is exported too.
 */
#include "flow_table.h"

struct copy_finder {
	int routes;   /* the namespace's /proc/net/route, or -1 */
	bool *copies; /* of this interval: two for each active row, or NULL if there are none */
};

/* Call it in the capture's network namespace. */
void copy_finder_open(struct copy_finder *copy_finder);
void copy_finder_close(struct copy_finder *copy_finder);

int copy_finder_take(struct copy_finder *copy_finder, const struct flow_table *table);

static inline bool is_copy(const struct copy_finder *copy_finder, const struct conversation *row,
			   int dir)
{
	return copy_finder->copies && copy_finder->copies[2 * (row->active - 1) + dir];
}
