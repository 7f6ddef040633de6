/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The files that are being read, which nothing may write over. */
#include <ipring.h>
#include <sys/stat.h>

#include "file_names.h"

struct inputs {
	struct stat *files;
	size_t count; /* 0 for a live capture */
	size_t pipe_count;
};

/* inputs_free() is due even if this fails. */
int inputs_find(struct inputs *inputs, const struct ipring_options *source);
void inputs_free(struct inputs *inputs);

bool inputs_include(const struct inputs *inputs, const struct stat *file);

/*
 * Refuses -w's path if a pipe among the inputs brings that very file, byte for byte. To know, it
 * reads each pipe up to the first difference, and puts in its place a new pipe that a child process
 * fills from the start, which may change its name. user_name is what -Z gave, or NULL.
 */
int inputs_check_pipes(struct file_names *files, const char *path, const char *user_name);
