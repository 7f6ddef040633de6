/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* One of the files that a capture reads: tells its format, and puts its faults into words. */
#include <sys/queue.h>

#include "reader.h"

struct part {
	struct reader reader; /* reader.read tells the format at its first call */
	char *name;	      /* for messages */

	/* For the merge. */
	struct stored_frame frame; /* the next to be delivered; before that, only its time */
	bool has_frame, begun;
	LIST_ENTRY(part) among_begun;
	size_t rank; /* decides between frames of the same time */
};

/*
 * part begins zeroed. shared is NULL for a lone file, and annotations unless they are wanted.
 * part_free() is due even if this fails.
 */
int part_open(struct part *part, const char *path, struct owner_choice *choice,
	      struct shared_interfaces *shared, struct annotations *annotations,
	      struct ipring_error *error);

/* Fails as reader.read does. */
int part_tell_format(struct part *part);

/* Takes an error of reader.read. Returns 0 if it is the file's proper end; otherwise fails. */
int part_explain(const struct part *part, int err, struct ipring_error *error);

/* Forgets and frees all that was read. */
void part_rewind(struct part *part);
/* Leaves only the name. */
void part_close(struct part *part);
void part_free(struct part *part);
