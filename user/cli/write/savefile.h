/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Where -w writes: standard output, one file, or the files of a series. */
#include "series.h"
#include "single_file.h"

struct savefile {
	const struct writer_options *options;
	enum { TO_STANDARD_OUTPUT, TO_SINGLE_FILE, TO_SERIES } kind;
	int fd;
	const char *path;      /* of the current file, for messages */
	const char *label;     /* for its section header, or NULL */
	uint64_t capabilities; /* that later files need */
	struct inputs inputs;
	struct single_file single;
	struct series series;
};

/*
 * The steps, in order. savefile_close() is due even if the first three fail.
 * Before savefile_begin(), a failure leaves everything as it was.
 */

/*
 * Before the capture opens, since looking through a long series takes time.
 * user_name is what -Z gave, or NULL.
 */
int savefile_prepare(struct savefile *savefile, const struct writer_options *options,
		     const struct ipring_options *source, const char *user_name);
/* While we are still root, about to become the user. */
int savefile_open(struct savefile *savefile, const struct user *user);
/* Makes fd the first file, and empty. */
int savefile_begin(struct savefile *savefile, uint64_t time_ns);

/* For a series. Silent. */
int savefile_rotate(struct savefile *savefile, uint64_t period_start_ns);
/* For a series: closes the current file, and leaves the next to savefile_rotate(). Silent. */
int savefile_end_file(struct savefile *savefile);
int savefile_close(struct savefile *savefile, bool failed);
