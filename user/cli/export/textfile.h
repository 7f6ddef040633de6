/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * A file that anyone may read, and that is replaced whole, again and again. A thread writes it, so
 * that a stalled disk does not hold up the capture.
 */
#include <ipring.h>
#include <stdio.h>
#include <sys/stat.h>

#include "worker.h"
#include "write/resolve.h"
#include "write/root_helper.h"

struct textfile {
	const char *path;
	struct resolved place;
	int contents; /* a memfd, which the helper can read */
	struct root_helper helper;
	FILE *text; /* the next contents, as they are printed to buffer */
	char *buffer;
	size_t buffer_len;

	struct worker worker;
	_Atomic(char *) waiting; /* the latest text that the thread has not taken, or NULL */
	atomic_int err;		 /* of the latest write */
};

/*
 * Writes the file empty. If the user that we are about to become may not, a helper stays to write
 * it. It must be none of the source's files. textfile_close() is due either way.
 */
int textfile_open(struct textfile *file, const char *path, const struct user *user,
		  const struct ipring_options *source);

/* These three put what was printed to file->text since the last call in the file's place. */

/* Writes at once, for use before the capture runs. Silent. */
int textfile_replace(struct textfile *file);
/*
 * Never waits: a text that the disk has not begun with gives way to this one. Returns the result
 * of the latest write that has ended, silently. Privileges must be gone by the first call.
 */
int textfile_replace_later(struct textfile *file);
/* Waits for the disk, or for a signal. Silent but for a notice of that. */
int textfile_finish(struct textfile *file);

void textfile_close(struct textfile *file);
