/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include <linux/types.h>
#include <stdint.h>

/* Records carry the kernel's boot clock, which never steps and runs on through a suspend. */
struct boot_clock {
	int64_t namespace_shift; /* what a time namespace adds to this process's boot clock */
	int64_t wall_offset;	 /* add to a record's time to get the time of day */
	__u64 *epoch;		 /* the kernel side's, if its times have low precision; or NULL */
};

/* clock_fd is the program that stores the kernel's time at kernel_ns. */
int clock_init(struct boot_clock *clock, int clock_fd, const __u64 *kernel_ns);
uint64_t clock_now(const struct boot_clock *clock);

/* Returns the time. No packet that comes after this call gets an earlier one. */
static inline uint64_t clock_barrier(const struct boot_clock *clock)
{
	uint64_t now_ns = clock_now(clock);

	if (clock->epoch)
		__atomic_add_fetch(clock->epoch, 1, __ATOMIC_SEQ_CST);
	return now_ns;
}

/* Follows a step of the wall clock. */
void clock_refresh(struct boot_clock *clock);
