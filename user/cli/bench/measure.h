/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Measures what each contender adds to the cost of a packet, side by side in one run. */
#include "contender.h"
#include "traffic.h"

struct cost {
	uint64_t sent;
	double kernel_ns, process_ns; /* per packet */
	double spread_ns;	      /* how far a repeated run's sum of the two may differ */
	double packets_per_second;    /* as they were sent */
	double bits_per_second;	      /* of the TCP stream */
};

/* costs gets an entry for each contender, and then one for a pair that nothing watches. */
int measure(const struct workload *workload, struct contender *contenders, unsigned int count,
	    struct cost *costs);
