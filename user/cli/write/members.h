/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The finished files of a series. It has them compressed, and removes the oldest to keep the bound.
 */
#include <glob.h>
#include <limits.h>
#include <sys/queue.h>
#include <sys/stat.h>

#include "compressor.h"
#include "run/inputs.h"

/* The mode of the dated directories that a series makes. Others are never removed. */
#define PRIVATE_DIRECTORY 0700

struct members {
	const struct writer_options *options;
	/* Oldest first; empty if the series needs no record of them. */
	STAILQ_HEAD(member_list, member) list;
	bool reads_files;
	uint64_t count, bytes;
	struct compressor compressor;
};

void members_init(struct members *members, const struct writer_options *options,
		  const struct trust *trust, bool source_can_wait);
/* Removes no file. Accepts zeroed members. */
void members_free(struct members *members);

/*
 * Takes in those of the named files that earlier runs wrote, but for the inputs, and trims a
 * block that a kill has torn. If there are any, it sets the place that follows them and the path of
 * the newest.
 */
int members_find(struct members *members, const glob_t *names, uid_t user,
		 const struct inputs *inputs, uint64_t *next_place, char newest[PATH_MAX]);

/* Takes in the files that another recorder has finished, and moves the place past them. Silent. */
int members_find_foreign(struct members *members, uint64_t *next_place);

/* Adds the newest. Silent. */
int members_add(struct members *members, const char *path, const struct stat *status,
		uint64_t place);

/* Before this run's first file: tidies up after earlier runs, and resumes compressing. Silent. */
int members_take_over(struct members *members);

/* After its last: waits for the compressor. */
int members_settle(struct members *members);

/* Removes old members until the current file may have this size. Returns the size it may reach. */
uint64_t members_make_room(struct members *members, uint64_t bytes);

/* Removes old members until one more file is within the bound. */
void members_make_room_for_file(struct members *members);
