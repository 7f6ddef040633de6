/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The formats of -z. All functions are silent. */
#include <stdatomic.h>
#include <sys/types.h>

#include "writer_options.h"

/* What a file's name gains, such as ".gz". It is empty for COMPRESS_NONE. */
const char *codec_suffix(enum compression compression);
bool codec_is_suffix(const char *text);

/* By its contents. */
bool codec_is_compressed(int fd);

/* A file to compress, whose first head_len bytes are taken from head instead. */
struct codec_input {
	int fd; /* positioned after those bytes */
	const char *head;
	size_t head_len;
	const atomic_bool *cancelled; /* once it is set, compressing fails with -ECANCELED */
};

int codec_compress(enum compression compression, struct codec_input input, int to);

/* Reads the first bytes that a file stands for, compressed or not. fd is at its start. */
ssize_t codec_read_start(int fd, char *bytes, size_t size);
