/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Which conversations are summed into one row. */
#include "owner_table.h"

enum grouping {
	/* In the order of --group's choices. */
	BY_CONVERSATION,
	BY_HOST,
	BY_PORT,
	BY_INTERFACE,
	BY_PROCESS,
	BY_CONTAINER,
	/* For metrics, whose labels must not change with each new process. */
	BY_PROGRAM,
	BY_ENDS, /* conversations, whoever owns them */
	GROUPINGS,
};

/* Such groups are sums of the dedup table's rows, and of those in the flow table that have no
 * owner. */
static inline bool groups_by_owner(enum grouping grouping)
{
	return grouping == BY_PROCESS || grouping == BY_CONTAINER || grouping == BY_PROGRAM;
}

/* The key, less the parts that the grouping does not tell apart. */
struct key group_of(struct key key, enum grouping grouping, const struct owner_table *owners);

/* What a row of such a grouping stands for: "process", "container", "host" or "unknown". */
const char *owner_word(const struct owner_entry *entry);
