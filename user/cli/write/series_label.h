/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * How a file is known to belong to a series. A name proves nothing: "eth11" may follow "eth1" or be
 * somebody's only copy. So each file has a label in its section header, with its sequence
 * number and a hash of the series' name and its own. A copy under another name is therefore not
 * in the series, while the directory can be moved. Compressing a file labels it for its new name,
 * and adds " cut" if it lacks its closing statistics, which could otherwise be seen only by
 * unpacking it.
 */
#include <sys/stat.h>

#include "writer_options.h"

#define LABEL_SIZE 64
/* A label takes this much room in a file, so that one can be written over another. */
#define STORED_LABEL_LEN 48
/* No section header that ipring writes is longer. */
#define SECTION_MAX_LEN 512

enum file_state { NOT_IN_SERIES, UNREADABLE, FINISHED, BEING_WRITTEN };

struct labelled_file {
	struct stat status;
	uint64_t sequence;
	bool compressed;
	bool cut; /* a failure or a kill ended it */
};

void label_make(const struct writer_options *options, const char *path, uint64_t sequence,
		char label[LABEL_SIZE]);

/* Writes over the comment of a section header, which must have STORED_LABEL_LEN bytes. */
void label_store(char *section, const char *label);

/* Makes the label in a file's first bytes hold for new_path. False if it is not this file's. */
bool label_rename(const struct writer_options *options, const char *path, const char *new_path,
		  uint64_t sequence, bool closed, char *section, size_t len);

/* Sets *file for a file that is FINISHED or BEING_WRITTEN. */
enum file_state label_examine(const struct writer_options *options, const char *path,
			      struct labelled_file *file);

/* Anyone can forge a label in a directory such as /tmp, to push the real files out of the bound. */
bool label_is_planted(const char *path, const struct stat *status, uid_t user);
