/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* What a command declares: its help, its options and how it runs. */
#include "spec.h"

/* A group of options, as one command takes it. */
struct command_group {
	const struct option_spec *specs;
	size_t offset;	  /* of the group's struct in the command's options */
	const char *only; /* the long names that the command takes, as "one two"; NULL for all */
};

struct command {
	const char *name;
	const char *operands, *summary, *examples; /* for --help */
	const struct command_group *groups;	   /* ends with { 0 } */
	size_t options_size; /* of the command's own struct, which begins zeroed */
	/* The command that -r FILE turns this one into, or NULL. Both have the same struct. */
	const struct command *with_file;
	/* words are the arguments that were not options. */
	int (*run)(void *options, int count, char **words);
};
