/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The mounts of a process, as /proc/PID/mountinfo lists them: the one on top comes last. */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* Starts as zeros. */
struct mounts {
	uint64_t id;
	char *root; /* within the file system; for cgroups, from the reader's cgroup namespace */
	char *point;
	char *options; /* of the file system */

	FILE *file;
	char *line;
	size_t size;
};

/*
 * Steps to the next mount of this file system type. process is a directory such as "/proc/1".
 * Returns false at the end, or if the list cannot be read, and has then freed everything. So call
 * it until it does.
 */
bool mounts_next(struct mounts *mounts, const char *process, const char *type);
