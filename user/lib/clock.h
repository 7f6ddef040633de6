/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include <stdint.h>

/* Records carry the kernel's boot clock, which never steps and runs on through a suspend. */
struct boot_clock {
	int64_t namespace_shift; /* what a time namespace adds to this process's boot clock */
	int64_t wall_offset;	 /* add to a record's time to get the time of day */
};

void clock_init(struct boot_clock *clock);
uint64_t clock_now(const struct boot_clock *clock);

/* Follows a step of the wall clock. */
void clock_refresh(struct boot_clock *clock);
