// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "memory_bound.h"

#include <errno.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

/* Code, stacks and buffers of a fixed size. */
#define PROGRAM_SIZE (4 * MIB)
/* This part of a cgroup's room is left for page cache, page tables and other processes. */
#define HEADROOM_PARTS 4
/* Loading takes this much for a moment, in the verifier or in libbpf, when the ring is there. */
#define HEADROOM_MIN (22 * MIB)

/* The kernel's buffer for each CPU, without and with the tables of sums. */
#define CPU_BUFFER_SIZE (24 << 10)
#define CPU_SUMS_SIZE	(288 << 10)

static size_t ring_size_for(size_t wanted)
{
	size_t size = IPRING_BUFFER_MIN;

	while (size < wanted)
		size *= 2;
	return size;
}

void memory_plan_capture(struct memory_plan *plan, const struct ipring_options *options)
{
	if (options->flags & IPRING_NAMES)
		memory_need(plan, MEMORY_NAMES, MIB, 33 * MIB);
	if (options->flags & IPRING_REASSEMBLE)
		memory_need(plan, MEMORY_REASSEMBLY, MIB, 26 * MIB);
	if (options->file)
		return;
	if (options->flags & IPRING_OWNERS || options->pid || options->comm || options->cgroup ||
	    options->container)
		memory_need(plan, MEMORY_OWNERS, OWNERS_FIXED_SIZE + MIB, 220 * MIB);
	memory_need_exactly(plan, MEMORY_CPU_BUFFERS,
			    (size_t)sysconf(_SC_NPROCESSORS_CONF) *
				    (options->on_sum ? CPU_SUMS_SIZE : CPU_BUFFER_SIZE));
	if (options->buffer_size)
		memory_need_exactly(plan, MEMORY_RING, ring_size_for(options->buffer_size));
	else
		memory_need(plan, MEMORY_RING, MIB, IPRING_BUFFER_DEFAULT);
}

/* Gives each part its least, and raises all alike until each is full. Returns what is left. */
static size_t fill_evenly(struct memory_plan *plan, size_t left)
{
	size_t portion;

	for_each_memory_part(part, plan)
	{
		part->share = part->least;
		left -= part->least;
	}
	do {
		size_t wanting = 0;

		for_each_memory_part(part, plan) wanting += part->share < part->full;
		portion = wanting ? left / wanting : 0;
		for_each_memory_part(part, plan)
		{
			size_t more = MIN(portion, part->full - part->share);

			part->share += more;
			left -= more;
		}
	} while (portion);
	return left;
}

static void divide(struct memory_plan *plan, size_t bound)
{
	struct memory_need *ring = &plan->parts[MEMORY_RING];
	size_t surplus;

	/* A ring's size is a power of two, and the others get what rounding leaves. */
	fill_evenly(plan, bound);
	if (ring->share)
		memory_need_exactly(plan, MEMORY_RING, ring_size_for(ring->share + 1) / 2);
	surplus = fill_evenly(plan, bound);
	plan->is_tight = surplus < MEMORY_PARTS;
	/* A full size is an estimate, which must not bind a part where there is room. */
	for_each_memory_part(part, plan) if (part->least < part->full) part->share =
		bound == MEMORY_UNBOUNDED ? bound : part->share + surplus / MEMORY_PARTS;
}

int memory_divide(struct memory_plan *plan, size_t given, size_t room, struct ipring_error *error)
{
	/* libbpf reads the kernel's types for the owners' programs, on any kernel. */
	size_t besides = plan->parts[MEMORY_OWNERS].least ? HEADROOM_MIN : PROGRAM_SIZE;
	size_t least = 0, bound = given;

	for_each_memory_part(part, plan) least += part->least;
	if (least > given) {
		snprintf(error->message, sizeof(error->message),
			 "the bound on memory is too low: these options need at least %zuM",
			 howmany(least, MIB));
		return -EINVAL;
	}
	if (least + besides > room) {
		snprintf(error->message, sizeof(error->message),
			 "these options need at least %zu MiB of memory, but the cgroup's limit "
			 "leaves %zu MiB",
			 howmany(least + besides, MIB), room / MIB);
		return -ENOMEM;
	}
	if (room != MEMORY_UNBOUNDED)
		bound = MIN(bound, room - MIN(room, MAX(room / HEADROOM_PARTS, HEADROOM_MIN)));
	plan->bound = MAX(bound, least);
	divide(plan, plan->bound);
	return 0;
}
