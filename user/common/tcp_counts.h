/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include <sys/param.h>

#include "ipring.h"
#include "macros.h"

static inline void tcp_counts_add(struct ipring_tcp_counts *sum,
				  const struct ipring_tcp_counts *part)
{
	for (size_t dir = 0; dir < ARRAY_SIZE(sum->retransmits); dir++)
		sum->retransmits[dir] += part->retransmits[dir];
	sum->resets += part->resets;
	sum->zero_windows += part->zero_windows;
	sum->unanswered += part->unanswered;
	sum->handshakes += part->handshakes;
	sum->handshakes_ns += part->handshakes_ns;
	sum->round_trips += part->round_trips;
	sum->round_trips_ns += part->round_trips_ns;
	sum->responses += part->responses;
	sum->responses_ns += part->responses_ns;
	sum->response_max_ns = MAX(sum->response_max_ns, part->response_max_ns);
}
