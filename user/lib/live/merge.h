/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * Reads the ring and the CPUs' unfinished batches as one stream in time order, a round at a time.
 * A round holds every record up to its watermark, the time at which it began.
 */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "clock.h"
#include "record.h"

/* The memory that the kernel side writes. */
struct shared {
	unsigned long *consumer_position;
	const unsigned long *producer_position;
	const uint8_t *ring; /* an entry that wraps around reads on past ring_size */
	size_t ring_size;
	const uint8_t *cpu_buffers;
	size_t cpu_buffer_size;
	unsigned int cpu_buffer_count; /* one for each CPU, and with drops two */
	bool no_barriers;	       /* a hook may read the clock before its claim can be seen */
};

/* Consecutive records of one CPU. The run ends early at the first one later than until_ns. */
struct run {
	const uint8_t *next;
	const uint8_t *end;
	uint64_t until_ns;
	bool fresh; /* for the caller to clear: these records have not been handed out before */
};

struct merge;

struct merge *merge_new(const struct shared *shared);
void merge_free(struct merge *merge);

/*
 * Returns -EAGAIN if a CPU is held up in the middle of a record, whose time is then unknown, or
 * -ENOMEM.
 */
int merge_begin(struct merge *merge, const struct boot_clock *clock);

/*
 * The run that comes next, or NULL at the end of the round. The caller takes records by moving
 * run->next, which also gives their room back to the kernel.
 */
struct run *merge_next(struct merge *merge);

/* Before the round has been read: whether it has any record. */
bool merge_has_any(const struct merge *merge);

/* Whether the last round left records that were later than its watermark. */
bool merge_has_more(const struct merge *merge);

uint64_t merge_watermark(const struct merge *merge);
size_t merge_backlog(const struct merge *merge);
uint64_t merge_dropped(const struct merge *merge);
void merge_passed_over(const struct merge *merge, uint64_t counts[FAMILY_COUNT]);
