/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The reader's half of bpf/sum.h: takes the sums that the CPUs have made, a round at a time. */
#include <stdbool.h>

#include "clock.h"
#include "owner_changes.h"
#include "record.h"

struct sums {
	/* Set by the owner. The rest starts zeroed. */
	struct sum_table *sum_tables; /* two for each CPU; NULL if the kernel does not sum */
	struct control *control;
	struct owner_changes *owner_changes; /* or NULL */
	unsigned int cpus;

	bool flipped;		  /* the tables that the CPUs have left are not yet empty */
	unsigned int cpu, bucket; /* how far they are */
	uint64_t flipped_ns;
};

/* Flips the CPUs to their other tables. Once merge_begin() succeeds, none is left in the old one.
 */
void sums_flip(struct sums *sums, const struct boot_clock *clock);

/* Whether the reader stalled after the flip, so that the new tables hold much from before this. */
bool sums_are_behind(const struct sums *sums, uint64_t watermark);

/* Whether the old tables hold any. */
bool sums_are_waiting(const struct sums *sums);

/* Takes the next sum of the old tables, which lasts until they flip again. NULL after the last. */
const struct sum *sums_next(struct sums *sums);
