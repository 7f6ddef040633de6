/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* An interval that has just ended, and those who take it. */
#include "ledger.h"
#include "run/privileges.h"
#include "tally.h"

struct interval {
	const struct tally *tally;   /* for_each_active() walks the interval's rows */
	const struct ledger *ledger; /* NULL unless the meter counts each byte once */
	int64_t end_ns;		     /* since 1970; in a file, by the packets' times */
	uint64_t length_ns;	     /* true even if the wall clock was set meanwhile */
	struct ipring *capture;	     /* for ipring_stats() */
	bool last;
};

/* Everything but take is optional. The steps are those of struct consumer. */
struct sink {
	void *ctx;
	int (*open)(void *ctx, struct ipring *capture, const struct user *user);
	/* An error ends the run. */
	int (*take)(void *ctx, const struct interval *interval);
	/* For a sink that holds keys from one interval to the next: roster_keep() for each. */
	void (*keep_owners)(void *ctx, struct roster *roster);
	int (*close)(void *ctx, bool failed);
};
