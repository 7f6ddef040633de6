/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The one file, device or pipe that -w names, when there is no rotation. */
#include <limits.h>
#include <sys/stat.h>

#include "fileio.h"
#include "root_helper.h"
#include "run/inputs.h"
#include "run/privileges.h"
#include "writer_options.h"

struct single_file {
	const struct writer_options *options;
	int fd;
	int directory;		 /* where the path leads, after its symbolic links */
	char name[NAME_MAX + 1]; /* in that directory */
	struct stat before;	 /* st_mode is 0 if we created the file */
	struct temp_file
		temp; /* if it has a name, fd is this file, which replaces the old one at the end */
	struct root_helper helper;
	bool opened, begun;
};

/*
 * Opens the file for the user that we are about to become, and leaves an existing file as it is.
 * single_file_close() is due either way.
 */
int single_file_open(struct single_file *single, const struct writer_options *options,
		     const struct user *user, const struct inputs *inputs);

/* The start has succeeded: empties the file, and makes it private. Silent. */
int single_file_begin(struct single_file *single);

/* Removes what was created but never begun. After a failed run, the temporary file replaces
 * nothing. */
int single_file_close(struct single_file *single, bool failed);
