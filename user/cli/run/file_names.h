/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The names of the files to read, from -r, from -V's list and from the words before a filter. */
#include <stddef.h>

/* Begins zeroed. */
struct file_names {
	char **names; /* ends with NULL */
	size_t count, capacity;
};

int file_names_add(struct file_names *files, const char *name);

/* One name a line. "-" is standard input. */
int file_names_add_list(struct file_names *files, const char *path);

/* Takes the files off the words, and leaves the filter. */
int file_names_take_words(struct file_names *files, int *count, char ***words);

void file_names_free(struct file_names *files);
