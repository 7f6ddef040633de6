/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * The files of a capture, merged by time: the next frame is always the earliest of each file's
 * next. A file takes buffers only from its first frame's time to its end.
 */
#include "annotations.h"
#include "capture_file.h"

/* What has been read of some files. */
struct file_totals {
	uint64_t bytes, dropped;
	bool has_owners, lacks_cgroup;
};

struct file_set {
	struct capture_file *files;
	size_t count;
	struct capture_file **heap; /* those that have not ended; the first is the current one */
	size_t remaining;
	LIST_HEAD(, capture_file) begun;     /* those of the heap that have been read from */
	struct shared_interfaces interfaces; /* empty for a lone file */
	struct annotations annotations;
	bool keeps_annotations;
	uint64_t size; /* 0 if any is a pipe */
	bool reopens_files;
	struct file_totals ended;
};

/* set begins zeroed. file_set_close() is due even if this fails. */
int file_set_open(struct file_set *set, const struct ipring_options *options,
		  struct owner_choice *choice, struct ipring_error *error);
void file_set_close(struct file_set *set);

static inline struct capture_file *file_set_current(const struct file_set *set)
{
	return set->heap[0];
}

/* Makes the file with the next frame the current one, or fails as the current one's reader did. */
int file_set_read(struct file_set *set, struct stored_frame *frame);

/* Closes the current file. Another must remain. */
void file_set_drop_current(struct file_set *set);

struct file_totals file_set_totals(const struct file_set *set);
