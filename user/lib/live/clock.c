// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "clock.h"

#include <sys/param.h>
#include <time.h>

#include "error.h"
#include "run_once.h"

#define FIRST_SAMPLES 8

static int64_t read_ns(clockid_t id)
{
	struct timespec now;

	clock_gettime(id, &now);
	return now.tv_sec * (int64_t)NS_PER_SEC + now.tv_nsec;
}

/*
 * By asking the kernel side for its time between two readings of ours. /proc/self/timens_offsets
 * will not do: it describes the namespace of a process's children.
 */
static int measure_namespace_shift(int clock_fd, const __u64 *kernel_ns, int64_t *shift)
{
	int64_t least = INT64_MIN, most = INT64_MAX;

	for (int sample = 0; sample < FIRST_SAMPLES; sample++) {
		int64_t before = read_ns(CLOCK_BOOTTIME);
		int err = run_once(clock_fd);
		int64_t after = read_ns(CLOCK_BOOTTIME);

		if (err)
			return err;
		least = MAX(least, before - (int64_t)*kernel_ns);
		most = MIN(most, after - (int64_t)*kernel_ns);
	}
	/* In doubt our clock must lag: a round may deliver only what is surely in the past. */
	*shift = least <= 0 && most >= 0 ? 0 : most;
	return 0;
}

uint64_t clock_now(const struct boot_clock *clock)
{
	return read_ns(CLOCK_BOOTTIME) - clock->namespace_shift;
}

/*
 * The true offset is constant between steps, and each sample bounds it from both sides. Moving
 * only as far as the bounds demand keeps jitter from reordering the times of close packets.
 */
void clock_refresh(struct boot_clock *clock)
{
	int64_t before, wall, after;

	for (int sample = 0; sample < FIRST_SAMPLES; sample++) {
		before = (int64_t)clock_now(clock);
		wall = read_ns(CLOCK_REALTIME);
		after = (int64_t)clock_now(clock);
		if (clock->wall_offset < wall - after)
			clock->wall_offset = wall - after;
		else if (clock->wall_offset > wall - before)
			clock->wall_offset = wall - before;
		else if (sample == 0)
			return;
	}
}

int clock_init(struct boot_clock *clock, int clock_fd, const __u64 *kernel_ns)
{
	int err = measure_namespace_shift(clock_fd, kernel_ns, &clock->namespace_shift);

	clock->wall_offset = 0;
	clock_refresh(clock);
	return err;
}
