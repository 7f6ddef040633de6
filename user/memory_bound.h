/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * One bound on memory, divided at the start among the parts that a run uses. A part sizes its
 * tables and queues to its share, and treats that size as it treats its own largest. So nothing is
 * counted while packets flow, and no part can starve another.
 */
#include <stddef.h>
#include <stdint.h>

enum memory_part {
	/* The library's. */
	MEMORY_RING,
	MEMORY_OWNERS,
	MEMORY_NAMES,
	MEMORY_REASSEMBLY,
	/* The command's. */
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

/* How many entries of this size fit in a share: at least one, and at most most. */
static inline size_t memory_fit(size_t share, size_t entry_size, size_t most)
{
	size_t count = share / entry_size ?: 1;

	return count < most ? count : most;
}
