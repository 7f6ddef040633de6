/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* An interval that has just ended, and those who take it. */
#include "dedup_table.h"
#include "flow_table.h"
#include "run/privileges.h"

struct interval {
	const struct flow_table *table;	 /* for_each_active() walks the interval's rows */
	const struct dedup_table *dedup; /* NULL unless the interval timer counts each byte once */
	int64_t end_ns;			 /* since 1970; in a file, by the packets' times */
	uint64_t length_ns;		 /* true even if the wall clock was set meanwhile */
	struct ipring *capture;		 /* for ipring_stats() */
	bool last;
};

/* Everything but take is optional. The steps are those of struct consumer. */
struct sink {
	void *ctx;
	int (*open)(void *ctx, struct ipring *capture, const struct user *user);
	/* An error ends the run. */
	int (*take)(void *ctx, const struct interval *interval);
	/* For a sink that holds keys from one interval to the next: owner_table_keep() for each. */
	void (*keep_owners)(void *ctx, struct owner_table *owners);
	int (*close)(void *ctx, bool failed);
};
