/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * One bound on memory, divided at the start among the parts that a run uses. A part sizes its
 * tables and queues to its share, and treats that size as it treats its own largest. So nothing is
 * counted while packets flow, and no part can starve another.
 */
#include <ipring.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum memory_part {
	/* The capture's. */
	MEMORY_RING,
	MEMORY_CPU_BUFFERS,
	MEMORY_OWNERS,
	MEMORY_NAMES,
	MEMORY_UNPACKING, /* zstd's windows */
	MEMORY_REASSEMBLY,
	/* The flow table's, from MEMORY_FLOWS to MEMORY_TCP, and the command's. */
	MEMORY_WRITER,
	MEMORY_RECORDER,
	MEMORY_FLOWS, /* with all that has an entry for each row, such as groups and the screen */
	MEMORY_OWNER_TABLE,
	MEMORY_NAME_TABLE,
	MEMORY_TCP,
	MEMORY_EXPORT,
	MEMORY_PARTS
};

#define MEMORY_UNBOUNDED SIZE_MAX
#define MIB		 ((size_t)1 << 20)
/* Of the owners' share: the kernel's maps, and the buckets of the hash tables. */
#define OWNERS_FIXED_SIZE (21 * MIB)

/* Starts zeroed. A part that states no need is not in use. */
struct memory_plan {
	struct memory_need {
		size_t least,
			full; /* with which it works at all, and with its tables at their largest */
		size_t share;
	} parts[MEMORY_PARTS];
	size_t bound;
	bool has_sums;	/* the kernel will add up packets for a flow table */
	bool reads_btf; /* libbpf will load the kernel's types, for owners or drops */
	bool is_tight;	/* a part has less than its full size */
};

#define for_each_memory_part(part, plan)                                                         \
	for (struct memory_need * (part) = (plan)->parts; (part) < (plan)->parts + MEMORY_PARTS; \
	     (part)++)

static inline void memory_need(struct memory_plan *plan, enum memory_part part, size_t least,
			       size_t full)
{
	plan->parts[part] = (struct memory_need){ .least = least, .full = full };
}

static inline void memory_need_exactly(struct memory_plan *plan, enum memory_part part, size_t size)
{
	memory_need(plan, part, size, size);
}

static inline bool wants_owners(const struct ipring_options *options)
{
	return options->flags & IPRING_OWNERS || options->pid || options->comm || options->cgroup ||
	       options->container || options->choice_count;
}

/* States the needs of the capture's parts. */
void memory_plan_capture(struct memory_plan *plan, const struct ipring_options *options);

/* The same for a flow table on that capture. Call it first: it notes that the kernel will sum. */
void memory_plan_flows(struct memory_plan *plan, const struct ipring_flows_options *options,
		       const struct ipring_options *capture);

/* The library asserts that these are the sizes of its structs. */
#define FLOW_ROW_SIZE	 128
#define DEDUP_ENTRY_SIZE 160
#define DROP_COUNT_SIZE	 180
/* So many rows of a flow table have room for one count of the kernel's drops between them. */
#define ROWS_PER_DROP_COUNT 4

/* The most memory that a conversation takes, in all the tables that have an entry for it. */
size_t flow_row_cost(const struct ipring_flows_options *options,
		     const struct ipring_options *capture);

/* Fewer with totals, since a snapshot copies and ranks them all in each interval. */
static inline uint32_t flow_rows_max(const struct ipring_flows_options *options)
{
	return options->flags & IPRING_FLOWS_TOTALS ? 1U << 18 : 1U << 20;
}

/* Whether there may be groups of owners, which count each byte once. */
bool flows_need_dedup(const struct ipring_flows_options *options,
		      const struct ipring_options *capture);

/* The shares of these parts and those between them together, or MEMORY_UNBOUNDED. Never 0. */
size_t memory_sum(const struct memory_plan *plan, enum memory_part first, enum memory_part last);

/* Hands the capture its parts' shares. */
void memory_configure_capture(const struct memory_plan *plan, struct ipring_options *capture);

/*
 * Sets the shares. given is the user's bound and room the cgroup's; either may be MEMORY_UNBOUNDED.
 * Returns -EINVAL if the first is too small for the parts, and -ENOMEM if the second is.
 */
int memory_divide(struct memory_plan *plan, size_t given, size_t room, struct ipring_error *error);

/* How many entries of this size fit in a share: at least one, and at most most. */
static inline size_t memory_fit(size_t share, size_t entry_size, size_t most)
{
	size_t count = share / entry_size ?: 1;

	return count < most ? count : most;
}
