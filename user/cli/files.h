/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The file, or the rotating files, that -w names. */
#include <limits.h>

#include "options.h"
#include "privileges.h"

struct files {
	const struct options *options;
	int fd;
	bool created; /* the first file, by us */
	char path[PATH_MAX];
	char stem[PATH_MAX]; /* the path without its number */
	uint64_t next_number;
	char **kept; /* with -W: the newest paths, as a ring */
	uint64_t opened;
};

/*
 * Opens the first file for the user that we are about to become, leaving its contents alone.
 * Returns an exit status. files_close() is due even if this fails.
 */
int files_open_first(struct files *files, const struct user *user, uint64_t time_ns);

/* Empties the first file. These two return 0 or an errno. */
int files_begin(struct files *files);
int files_rotate(struct files *files, uint64_t period_start_ns);

/* Removes a file that we created but never began. Returns 0 or an errno. */
int files_close(struct files *files);
