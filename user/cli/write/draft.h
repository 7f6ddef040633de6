/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * The compressed copy of one member. It is written under a name of its own, and takes the member's
 * place only once it is whole on the disk, so a kill or a crash at any moment loses nothing.
 */
#include "codec.h"
#include "fileio.h"
#include "resolve.h"

struct draft {
	int directory, original_fd, fd;
	const char *original; /* its name in the directory */
	struct stat original_status;
	char new_path[PATH_MAX];
	struct temp_file temp;
};

/*
 * All are silent. Writing fails with -ENOENT if path is no longer the member of that place.
 * draft_close() is due either way, and removes a draft that has replaced nothing.
 */
int draft_write(struct draft *draft, const struct writer_options *options,
		const struct trust *trust, const char *path, uint64_t place,
		const atomic_bool *cancelled);
int draft_replace_original(struct draft *draft, struct stat *status);
void draft_close(struct draft *draft);

/* Removes the file if it is a draft that a killed run has left. */
void draft_remove_if_stale(const char *path);
/* Removes the draft of this member, if there is one. */
void draft_remove(const char *member_path);
