/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* What the command line says about where packets come from, and which of them are taken. */
#include <ipring.h>
#include <net/if.h>

#include "args/spec.h"
#include "file_names.h"

/* In the order of the option's choices. */
enum direction { DIRECTION_INOUT, DIRECTION_IN, DIRECTION_OUT };

struct source_options {
	struct ipring_options library; /* as far as the user gave them; a run adds the rest */
	char *filter;		       /* owns library.filter */
	struct file_names files;       /* owns library.file and library.more_files */
	const char *filter_file, *since, *until;
	unsigned int direction;
	bool list_interfaces;
	char chosen[IFNAMSIZ]; /* by source_choose_interface() */
};

/* All fill a struct source_options: for any source, for interfaces, for a file, and for owners. */
extern const struct option_spec source_group[], live_group[], file_group[], owner_group[];

/* -D: prints the interfaces, one a line. netns may be NULL. */
int list_interfaces(const char *netns);

/*
 * Chooses an interface if no option names one and the words are none or a filter. An interface that
 * is called "port" or "vlan" is still named by that word.
 */
int source_choose_interface(struct source_options *options, int count, char **words);

/* The first word names the source, unless an option has. These two take it off the words,
 * and further files with it. */
int source_take_interfaces(struct source_options *options, int *count, char ***words);
int source_take_file(struct source_options *options, int *count, char ***words);

/* The filter, from the words or from -F. source_free() is due even if this fails. */
int source_take_filter(struct source_options *options, int count, char **words);
void source_free(struct source_options *options);

/* For ipring_options.directions. */
static inline uint32_t wanted_directions(enum direction direction)
{
	static const uint32_t wanted[] = { [DIRECTION_INOUT] = 0,
					   [DIRECTION_IN] = IPRING_WANT_IN,
					   [DIRECTION_OUT] = IPRING_WANT_OUT };

	return wanted[direction];
}
