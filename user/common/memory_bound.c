// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "memory_bound.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "flow_fields.h"
#include "unpack.h"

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

/* A pipe cannot be asked ahead. */
static bool may_be_packed(const char *path)
{
	uint8_t magic[PACKED_MAGIC_LEN];
	struct stat status;
	bool packed;
	int fd;

	if (!strcmp(path, "-") || stat(path, &status) || !S_ISREG(status.st_mode))
		return true;
	fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0)
		return true;
	packed = read(fd, magic, sizeof(magic)) != sizeof(magic) || is_packed(magic);
	close(fd);
	return packed;
}

static bool may_unpack(const struct ipring_options *options)
{
	for (const char *const *path = options->more_files; path && *path; path++)
		if (may_be_packed(*path))
			return true;
	return may_be_packed(options->file);
}

static bool wants_drops(const struct ipring_options *options)
{
	return options->flags & (IPRING_DROPS | IPRING_ONLY_DROPS);
}

/* The program that records drops has a buffer of its own. */
static size_t size_for_each_cpu(const struct memory_plan *plan,
				const struct ipring_options *options)
{
	return (options->on_sum || plan->has_sums ? CPU_SUMS_SIZE : CPU_BUFFER_SIZE) +
	       (wants_drops(options) ? CPU_BUFFER_SIZE : 0);
}

void memory_plan_capture(struct memory_plan *plan, const struct ipring_options *options)
{
	if (options->flags & IPRING_NAMES)
		memory_need(plan, MEMORY_NAMES, MIB, 33 * MIB);
	if (options->flags & IPRING_REASSEMBLE)
		memory_need(plan, MEMORY_REASSEMBLY, MIB, 26 * MIB);
	/* The least holds the window of zstd's default level. */
	if (options->file && may_unpack(options))
		memory_need(plan, MEMORY_UNPACKING, 3 * MIB, (1UL << WINDOW_LOG_MAX) + MIB);
	if (options->file)
		return;
	if (wants_owners(options))
		memory_need(plan, MEMORY_OWNERS, OWNERS_FIXED_SIZE + MIB, 220 * MIB);
	plan->reads_btf = wants_owners(options) || wants_drops(options);
	memory_need_exactly(plan, MEMORY_CPU_BUFFERS,
			    (size_t)sysconf(_SC_NPROCESSORS_CONF) *
				    size_for_each_cpu(plan, options));
	if (options->buffer_size)
		memory_need_exactly(plan, MEMORY_RING, ring_size_for(options->buffer_size));
	else
		memory_need(plan, MEMORY_RING, MIB, IPRING_BUFFER_DEFAULT);
}

bool flows_need_dedup(const struct ipring_flows_options *options,
		      const struct ipring_options *capture)
{
	return groups_by_owner(options->group) ||
	       (options->flags & IPRING_FLOWS_TOTALS && wants_owners(capture));
}

size_t flow_row_cost(const struct ipring_flows_options *options,
		     const struct ipring_options *capture)
{
	const size_t hashed = FLOW_ROW_SIZE + 8 * sizeof(uint32_t), rank = 3 * sizeof(uint64_t);
	size_t tcp = options->flags & IPRING_FLOWS_TCP ? sizeof(struct ipring_tcp_counts) : 0;
	/* The row, and its entries in the active list and among the tunnels' ids. */
	size_t cost = hashed + tcp + sizeof(void *) + sizeof(uint64_t), shown = 0;

	/* At worst each row is a group of its own. A snapshot also copies it. */
	if (options->flags & IPRING_FLOWS_TOTALS)
		shown = FLOW_ROW_SIZE + hashed + 2 * tcp + rank;
	else if (options->group || options->flags & IPRING_FLOWS_RANKING)
		cost += hashed + tcp + rank;
	/* A split, the sums of its splits, and its part in the search for copies. */
	if (options->flags & IPRING_FLOWS_EXPORT)
		cost += hashed + 2 * sizeof(struct ipring_amount) + 9 * sizeof(uint32_t) +
			2 * sizeof(uint64_t);
	/* A loopback peer's row, the high-water marks, and two rows of the dedup table. */
	if (flows_need_dedup(options, capture))
		cost += hashed + 2 * sizeof(struct ipring_amount) + sizeof(uint64_t) +
			2 * (hashed + DEDUP_ENTRY_SIZE + sizeof(uint32_t) + shown);
	/* The counts of the rows and the groups; with totals, a spare and two in the snapshot. */
	if (wants_drops(capture))
		cost += (shown ? 5 : 2) * DROP_COUNT_SIZE / ROWS_PER_DROP_COUNT;
	return cost + shown;
}

void memory_plan_flows(struct memory_plan *plan, const struct ipring_flows_options *options,
		       const struct ipring_options *capture)
{
	memory_need(plan, MEMORY_FLOWS, MIB,
		    flow_rows_max(options) * flow_row_cost(options, capture));
	if (wants_owners(capture))
		memory_need(plan, MEMORY_OWNER_TABLE, MIB + MIB / 2, 129 * MIB);
	if (capture->flags & IPRING_NAMES)
		memory_need(plan, MEMORY_NAME_TABLE, MIB / 2, 110 * MIB);
	if (options->flags & IPRING_FLOWS_TCP)
		memory_need(plan, MEMORY_TCP, MIB, 184 * MIB);
	else
		plan->has_sums = true;
}

size_t memory_sum(const struct memory_plan *plan, enum memory_part first, enum memory_part last)
{
	/* With 0, the library would take the cgroup's room a second time. */
	size_t sum = 1;

	for (enum memory_part part = first; part <= last; part++)
		if (__builtin_add_overflow(sum, plan->parts[part].share, &sum))
			sum = MEMORY_UNBOUNDED;
	return sum;
}

void memory_configure_capture(const struct memory_plan *plan, struct ipring_options *capture)
{
	capture->memory = memory_sum(plan, MEMORY_RING, MEMORY_REASSEMBLY);
	capture->buffer_size = plan->parts[MEMORY_RING].share;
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
	size_t besides = plan->reads_btf ? HEADROOM_MIN : PROGRAM_SIZE;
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
