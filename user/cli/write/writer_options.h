/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* What the command line says about -w. */
#include <stdbool.h>

#include "args/spec.h"

/* In the order of the option's choices. */
enum link_type { LINK_TYPE_AUTO, LINK_TYPE_EN10MB, LINK_TYPE_LINUX_SLL2 };

enum compression { COMPRESS_NONE, COMPRESS_GZIP, COMPRESS_ZSTD };

/* A number that is 0 was not given. */
struct writer_options {
	const char *path; /* NULL without -w */
	bool print;	  /* lines as well */
	unsigned int link_type;
	uint64_t rotate_bytes, rotate_seconds;
	uint64_t rotate_files; /* once settled, only the -W that ends the capture */
	uint64_t keep_files, keep_bytes;
	enum compression compression;

	/* The flight recorder's, whose incidents are the files. */
	uint64_t before_ns, after_ns, memory_bytes;
	bool after_given;
	const char *trigger;

	/* Worked out from the others. */
	bool is_series;
	bool is_dated; /* the path is a pattern for strftime(3) */
};

extern const struct option_spec writer_group[];

/* Checks the options against each other, once all are parsed, and works out what -W means. */
int writer_options_settle(struct writer_options *options);

/* How long -G with -W lets a live capture last, also on an idle link. 0 if there is no end. */
uint64_t writer_duration_ns(const struct writer_options *options);
