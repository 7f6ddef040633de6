/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Where -w writes: standard output, one target, or the files of a series. */
#include "series.h"
#include "target.h"

struct destination {
	const struct writer_options *options;
	enum { TO_STANDARD_OUTPUT, TO_TARGET, TO_SERIES } kind;
	int fd;
	const char *path;      /* of the current file, for messages */
	const char *mark;      /* for its section header, or NULL */
	uint64_t capabilities; /* that later files need */
	struct inputs inputs;
	struct target target;
	struct series series;
};

/*
 * The steps, in order. destination_close() is due even if the first three fail.
 * Before destination_begin(), a failure leaves everything as it was.
 */

/*
 * Before the capture opens, since looking through a long series takes time.
 * user_name is what -Z gave, or NULL.
 */
int destination_prepare(struct destination *destination, const struct writer_options *options,
			const struct ipring_options *source, const char *user_name);
/* While we are still root, about to become the user. */
int destination_open(struct destination *destination, const struct user *user);
/* Makes fd the first file, and empty. */
int destination_begin(struct destination *destination, uint64_t time_ns);

/* Removes old files of a series until the current one may have this size. */
void destination_make_room(struct destination *destination, uint64_t bytes);
/* For a series. Silent. */
int destination_rotate(struct destination *destination, uint64_t period_start_ns);
/* For a series: closes the current file, and leaves the next to destination_rotate(). Silent. */
int destination_end_file(struct destination *destination);
int destination_close(struct destination *destination, bool failed);
