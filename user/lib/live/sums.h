/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The reader's half of bpf/sum.h: takes the sums that the CPUs have made, a round at a time. */
#include <stdbool.h>

#include "clock.h"
#include "handovers.h"
#include "record.h"

struct sums {
	/* Set by the owner. The rest starts zeroed. */
	struct bank *banks; /* two for each CPU; NULL if the kernel does not sum */
	struct control *control;
	struct handovers *handovers; /* or NULL */
	unsigned int cpus;

	bool turned;		  /* the banks that the CPUs have left are not yet empty */
	unsigned int cpu, bucket; /* how far they are */
	uint64_t turned_ns;
};

/* Turns the CPUs to their other banks. Once merge_begin() succeeds, none is left in the old one. */
void sums_turn(struct sums *sums, const struct boot_clock *clock);

/* Whether the reader stalled after the turn, so that the new banks hold much from before this. */
bool sums_are_behind(const struct sums *sums, uint64_t watermark);

/* Whether the old banks hold any. */
bool sums_are_waiting(const struct sums *sums);

/* Takes the next sum of the old banks, which lasts until they turn again. NULL after the last. */
const struct sum *sums_next(struct sums *sums);
