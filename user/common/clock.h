/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Times, all in nanoseconds. */
#include <errno.h>
#include <stdint.h>
#include <time.h>

#include "macros.h"

#define NEVER UINT64_MAX

static inline uint64_t clock_ns(clockid_t id)
{
	struct timespec now = { 0 };

	clock_gettime(id, &now);
	return now.tv_sec * NS_PER_SEC + now.tv_nsec;
}

#define monotonic_ns()	 clock_ns(CLOCK_MONOTONIC)
#define wall_clock_ns()	 clock_ns(CLOCK_REALTIME)
#define process_cpu_ns() clock_ns(CLOCK_PROCESS_CPUTIME_ID)

/* The first time after now that lies whole periods after due, which has passed. */
static inline uint64_t next_due_ns(uint64_t due, uint64_t period, uint64_t now)
{
	return now + period - (now - due) % period;
}

static inline struct timespec timespec_of(uint64_t ns)
{
	return (struct timespec){ (time_t)(ns / NS_PER_SEC), (long)(ns % NS_PER_SEC) };
}

static inline void sleep_ns(uint64_t ns)
{
	struct timespec left = timespec_of(ns);

	while (nanosleep(&left, &left) && errno == EINTR)
		continue;
}
