/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Times, all in nanoseconds. */
#include <stdint.h>
#include <time.h>

#include "macros.h"
#define NEVER UINT64_MAX

uint64_t monotonic_ns(void);
uint64_t wall_clock_ns(void);
/* Of this process, in the kernel and out of it. */
uint64_t process_cpu_ns(void);

/* The first time after now that lies whole periods after due, which has passed. */
static inline uint64_t next_due_ns(uint64_t due, uint64_t period, uint64_t now)
{
	return now + period - (now - due) % period;
}

static inline struct timespec timespec_of(uint64_t ns)
{
	return (struct timespec){ (time_t)(ns / NS_PER_SEC), (long)(ns % NS_PER_SEC) };
}
