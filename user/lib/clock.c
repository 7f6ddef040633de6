// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "clock.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "util.h"

#define FIRST_SAMPLES 8

static int64_t read_ns(clockid_t id)
{
	struct timespec now;

	clock_gettime(id, &now);
	return now.tv_sec * (int64_t)NS_PER_SEC + now.tv_nsec;
}

static int64_t read_namespace_shift(void)
{
	static const char label[] = "boottime";
	FILE *offsets = fopen("/proc/self/timens_offsets", "re");
	int64_t shift = 0;
	char line[128], *end;

	if (!offsets)
		return 0;
	while (fgets(line, sizeof(line), offsets)) {
		if (strncmp(line, label, strlen(label)) != 0)
			continue;
		shift = strtoll(line + strlen(label), &end, 10) * (int64_t)NS_PER_SEC;
		shift += strtoll(end, NULL, 10);
	}
	fclose(offsets);
	return shift;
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

void clock_init(struct boot_clock *clock)
{
	clock->namespace_shift = read_namespace_shift();
	clock->wall_offset = 0;
	clock_refresh(clock);
}
