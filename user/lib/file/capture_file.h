/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* One of the files that a capture reads: tells its format, and puts its faults into words. */
#include <sys/queue.h>

#include "reader.h"

struct capture_file {
	struct reader reader; /* reader.read tells the format at its first call */
	char *name;	      /* for messages */

	/* For the merge. */
	struct stored_frame frame; /* the next to be delivered; before that, only its time */
	bool has_frame, begun;
	LIST_ENTRY(capture_file) among_begun;
	size_t rank; /* decides between frames of the same time */
};

/*
 * file begins zeroed. shared is NULL for a lone file, and annotations unless they are wanted.
 * capture_file_free() is due even if this fails.
 */
int capture_file_open(struct capture_file *file, const char *path, struct owner_choice *choice,
		      struct shared_interfaces *shared, struct annotations *annotations,
		      struct ipring_error *error);

/* Fails as reader.read does. */
int capture_file_tell_format(struct capture_file *file);

/* Takes an error of reader.read. Returns 0 if it is the file's proper end; otherwise fails. */
int capture_file_explain(const struct capture_file *file, int err, struct ipring_error *error);

/* Forgets and frees all that was read. */
void capture_file_rewind(struct capture_file *file);
/* Leaves only the name. */
void capture_file_close(struct capture_file *file);
void capture_file_free(struct capture_file *file);
