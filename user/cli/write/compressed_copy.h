/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * The compressed copy of one file. It is written under a name of its own, and takes the file's
 * place only once it is whole on the disk, so a kill or a crash at any moment loses nothing.
 */
#include "codec.h"
#include "fileio.h"
#include "resolve.h"

struct compressed_copy {
	int directory, original_fd, fd;
	const char *original; /* its name in the directory */
	struct stat original_status;
	char new_path[PATH_MAX];
	struct temp_file temp;
};

/*
 * All are silent. Writing fails with -ENOENT if path is no longer the series' file of that sequence
 * number. compressed_copy_close() is due either way, and removes a compressed copy that has
 * replaced nothing.
 */
int compressed_copy_write(struct compressed_copy *copy, const struct writer_options *options,
			  const struct trust *trust, const char *path, uint64_t sequence,
			  const atomic_bool *cancelled);
int compressed_copy_replace_original(struct compressed_copy *copy, struct stat *status);
void compressed_copy_close(struct compressed_copy *copy);

/* Removes the file if it is a compressed copy that a killed run has left. */
void compressed_copy_remove_if_stale(const char *path);
/* Removes the compressed copy of this file, if there is one. */
void compressed_copy_remove(const char *original_path);
