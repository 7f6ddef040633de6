/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * With "any", a packet that crosses a veth, a bridge and the uplink is in a row on each. This finds
 * the copies, from an interval's rows alone. A record, which is one direction of a row, is a copy
 * only if the interval has another that stands for it, so traffic within the host is exported too.
 */
#include "flows/tally.h"

struct dedup {
	int routes;   /* the namespace's /proc/net/route, or -1 */
	bool *copies; /* of this interval: two for each active row, or NULL if there are none */
};

/* Call it in the capture's network namespace. */
void dedup_open(struct dedup *dedup);
void dedup_close(struct dedup *dedup);

int dedup_take(struct dedup *dedup, const struct tally *tally);

static inline bool is_copy(const struct dedup *dedup, const struct conversation *row, int way)
{
	return dedup->copies && dedup->copies[2 * (row->active - 1) + way];
}
