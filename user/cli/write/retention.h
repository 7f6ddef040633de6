/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Lists the finished files of a series, has them compressed, and removes the oldest for --keep. */
#include <glob.h>
#include <limits.h>
#include <sys/queue.h>
#include <sys/stat.h>

#include "compressor.h"
#include "run/inputs.h"

/* The mode of the dated directories that a series makes. Others are never removed. */
#define PRIVATE_DIRECTORY 0700

struct retention {
	const struct writer_options *options;
	/* Oldest first; empty if the series needs no record of them. */
	STAILQ_HEAD(kept_files, kept_file) list;
	bool reads_files;
	uint64_t count, bytes;
	struct compressor compressor;
};

void retention_init(struct retention *retention, const struct writer_options *options,
		    const struct trust *trust, bool source_can_wait);
/* Removes no file. Accepts a zeroed struct. */
void retention_free(struct retention *retention);

/*
 * Takes in those of the named files that earlier runs wrote, but for the inputs, and trims a
 * block that a kill has torn. If there are any, it sets the sequence number that follows them and
 * the path of the newest.
 */
int retention_find(struct retention *retention, const glob_t *names, uid_t user,
		   const struct inputs *inputs, uint64_t *next_sequence, char newest[PATH_MAX]);

/* Takes in the files that another recorder has finished, and raises next_sequence. Silent. */
int retention_find_foreign(struct retention *retention, uint64_t *next_sequence);

/* Adds the newest. Silent. */
int retention_add(struct retention *retention, const char *path, const struct stat *status,
		  uint64_t sequence);

/* Before this run's first file: tidies up after earlier runs, and resumes compressing. Silent. */
int retention_take_over(struct retention *retention);

/* Removes old files until the current file may have this size. */
void retention_make_room(struct retention *retention, uint64_t bytes);

/* Removes old files until one more file is within the bound. */
void retention_make_room_for_file(struct retention *retention);
