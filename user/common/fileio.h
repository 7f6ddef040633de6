/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Opens, locks and replaces files in directories that others may write too. All are silent. */
#include <limits.h>
#include <stdbool.h>
#include <sys/stat.h>

#define PRIVATE_FILE 0600

/* Returns a descriptor or a negative errno, which is -ENOENT for a link, a device or a pipe too. */
int open_regular(int directory, const char *name, int access, struct stat *status);

/* Returns the descriptor of a new file, or a negative errno. Follows no link. */
int create_private(int directory, const char *name);

/* Tells other runs that the file is in use, until we end in whatever way. -EAGAIN if one has. */
int lock_file(int fd);
bool is_locked(int fd);

/*
 * Locks a regular file, makes it private and empties it. Leaves it whole, with -EBUSY, if another
 * program has locked it, with -EACCES if it existed and another user owns it, and with -ETXTBSY if
 * this process is reading it.
 */
int take_over_file(int fd, const struct stat *status, bool existed);

/* A new file that takes another's name only once it is whole. */
struct temp_file {
	int directory;
	char name[NAME_MAX + 1]; /* empty if there is no such file */
};

/* As create_private(), and locked. If name is NULL, it is random. */
int temp_create(struct temp_file *temp, int directory, const char *name);
int temp_rename(struct temp_file *temp, const char *name);
/* Does nothing after temp_rename(), or if temp is zeroed. */
void temp_remove(struct temp_file *temp);
