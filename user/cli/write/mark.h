/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * How a file is known to belong to a series. A name proves nothing: "eth11" may follow "eth1" or be
 * somebody's only copy. So each member has a mark in its section header, with its place in the
 * series and a hash of the series' name and its own. A copy under another name is therefore no
 * member, while the directory can be moved. Compressing a member marks it for its new name, and
 * adds " cut" if it lacks its closing statistics, which could otherwise be seen only by unpacking
 * it.
 */
#include <sys/stat.h>

#include "options.h"

#define MARK_SIZE 64
/* A mark takes this much room in a file, so that one can be written over another. */
#define STORED_MARK_LEN 48
/* No section header that ipring writes is longer. */
#define SECTION_MAX_LEN 512

enum membership { STRANGER, UNREADABLE, FINISHED, BEING_WRITTEN };

struct examined {
	struct stat status;
	uint64_t place;
	bool compressed;
	bool cut; /* a failure or a kill ended it */
};

void mark_make(const struct writer_options *options, const char *path, uint64_t place,
	       char mark[MARK_SIZE]);

/* Writes over the comment of a section header, which must have STORED_MARK_LEN bytes. */
void mark_store(char *section, const char *mark);

/* Makes the mark in a file's first bytes hold for new_path. False if it is not this member's. */
bool mark_rename(const struct writer_options *options, const char *path, const char *new_path,
		 uint64_t place, bool closed, char *section, size_t len);

/* Sets *file for a file that is FINISHED or BEING_WRITTEN. */
enum membership mark_examine(const struct writer_options *options, const char *path,
			     struct examined *file);

/* Anyone can forge a mark in a directory such as /tmp, to push the real files out of the bound. */
bool mark_is_planted(const char *path, const struct stat *status, uid_t user);
