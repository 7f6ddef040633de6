/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * A rotating capture is one series of files, which outlives the runs that write it. This names
 * and creates its files; retention.h keeps the bound.
 */
#include <limits.h>
#include <sys/stat.h>

#include "resolve.h"
#include "retention.h"
#include "series_label.h"

struct series {
	const struct writer_options *options;
	size_t fixed_len; /* of the name's leading directories that do not depend on the time */
	unsigned int dated_levels; /* of directories after those */
	struct retention retention;
	struct trust trust;
	struct resolved parent; /* the last one looked up, which tells of a refused link */

	/* The file that is being written, or else the newest. */
	char path[PATH_MAX];
	char label[LABEL_SIZE];
	char stem[PATH_MAX]; /* the path without its number */
	uint64_t next_sequence, next_number;
	uint64_t incident_ns; /* the time that all files of one incident are created with */
};

/*
 * Finds the files of earlier runs, for the user who will go on, and removes nothing. The input,
 * if it is one of them, is spared. retention_free() is due even on failure.
 */
int series_open(struct series *series, const struct writer_options *options,
		const struct user *user, const struct inputs *inputs);

/* Whether this process may create files in the series' present directory, or in all of them. */
bool series_may_write_now(const struct series *series);
bool series_may_write_always(const struct series *series);

/*
 * Makes room for the next file, and creates it with the name for this time. The caller writes
 * series->label into its section header at once. Returns a descriptor or a negative errno, which is
 * -EBUSY if another run has begun to write the series.
 */
int series_create(struct series *series, uint64_t time_ns);

/* Counts the current file as finished, or removes it if it is empty. Silent. */
int series_finish(struct series *series, int fd);
