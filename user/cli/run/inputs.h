/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The files that are being read, which nothing may write over. */
#include <ipring.h>
#include <sys/stat.h>

struct inputs {
	struct stat *files;
	size_t count; /* 0 for a live capture */
	size_t pipe_count;
	uint64_t file_bytes; /* of those that are not pipes */
};

/* inputs_free() is due even if this fails. */
int inputs_find(struct inputs *inputs, const struct ipring_options *source);
void inputs_free(struct inputs *inputs);

bool inputs_include(const struct inputs *inputs, const struct stat *file);
