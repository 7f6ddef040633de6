/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* A command's groups of options drive both parsing and --help. */
#include <stdbool.h>

#include "command.h"

struct invocation {
	const struct command *command; /* -r may change it */
	void *options;		       /* the command's struct */
	bool as_tcpdump;	       /* the line names no command */
	bool help, version;
	int word_count;
	char **words; /* the arguments that are not options */
};

/*
 * Takes an invocation with its command and options set, and fills in the rest. argv[0] is skipped.
 * all_commands ends with NULL, and serves to tell another command's option from an unknown one.
 */
int parse_arguments(struct invocation *invocation, const struct command *const *all_commands,
		    int argc, char **argv);
void print_options(const struct command *command);
