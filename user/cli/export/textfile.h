/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* A file that anyone may read, and that is replaced whole, again and again. */
#include <ipring.h>
#include <stdio.h>
#include <sys/stat.h>

#include "write/deputy.h"
#include "write/resolve.h"

struct textfile {
	const char *path;
	struct resolved place;
	char draft[32]; /* its name in the same directory */
	FILE *text;	/* the next contents, in memory that the deputy can read */
	struct deputy deputy;
};

/*
 * Writes the file empty. If the user that we are about to become may not, a deputy stays to write
 * it. It must be none of the source's files. textfile_close() is due either way.
 */
int textfile_open(struct textfile *file, const char *path, const struct user *user,
		  const struct ipring_options *source);

/* Puts what was printed to file->text since the last call in the file's place. Silent. */
int textfile_replace(struct textfile *file);
void textfile_close(struct textfile *file);
