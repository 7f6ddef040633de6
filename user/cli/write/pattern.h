/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The name that -w gives a series. Under -G or --before it is a pattern for strftime(3). */
#include <glob.h>
#include <limits.h>

#include "writer_options.h"

/* The length of the leading directories that do not depend on the time, with the last slash. */
size_t pattern_fixed_len(const struct writer_options *options);

/* The name for this time, with room left to append a number. Silent. */
int pattern_expand(const struct writer_options *options, uint64_t time_ns, char name[PATH_MAX]);

/*
 * Finds what the name could stand for at any time: the dated directories of one level, counted from
 * 1, or with level 0 the files, with any ending. Returns 0, and then globfree() is due, or a
 * negative errno, silently.
 */
int pattern_find(const struct writer_options *options, unsigned int level, glob_t *found);
