/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Which conversations are summed into one row. */
#include "tally.h"

/* In the order of --group's choices. */
enum grouping { BY_CONVERSATION, BY_HOST, BY_PORT, BY_INTERFACE, GROUPINGS };

/* The key, less the parts that the grouping does not tell apart. */
struct key group_of(struct key key, enum grouping grouping);

/* A table that can hold the tally's groups; none for conversations, which the tally has. */
int groups_init(struct table *groups, const struct tally *tally, enum grouping grouping);

/* Replaces the table's rows with the groups of this interval. */
void sum_groups(struct table *groups, const struct tally *tally, enum grouping grouping);
