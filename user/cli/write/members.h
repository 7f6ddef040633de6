/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The finished files of a series. It removes the oldest of them, to keep the bound. */
#include <glob.h>
#include <limits.h>
#include <sys/queue.h>
#include <sys/stat.h>

#include "options.h"

/* The mode of the dated directories that a series makes. Others are never removed. */
#define PRIVATE_DIRECTORY 0700

struct members {
	const struct writer_options *options;
	STAILQ_HEAD(, member) list; /* oldest first; empty if the series has no bound */
	uint64_t count, bytes;
};

void members_init(struct members *members, const struct writer_options *options);
/* Removes no file. Accepts zeroed members. */
void members_free(struct members *members);

/*
 * Takes in those of the named files that earlier runs wrote, but for the input. If there are any,
 * it sets the place that follows them and the path of the newest.
 */
int members_find(struct members *members, const glob_t *names, uid_t user, const struct stat *input,
		 uint64_t *next_place, char newest[PATH_MAX]);

/* Adds the newest. Silent. */
int members_add(struct members *members, const char *path, const struct stat *status,
		uint64_t place);

/* Otherwise restarts that capture nothing would push the real files out of the bound. */
void members_remove_empty_newest(struct members *members);

/* Removes old members until the current file may have this size. Returns the size it may reach. */
uint64_t members_make_room(struct members *members, uint64_t bytes);

/* Removes old members until one more file is within the bound. */
void members_make_room_for_file(struct members *members);
