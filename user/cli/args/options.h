/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The command line, parsed and checked. */
#include "cli.h"
#include "print/lines_options.h"

enum command_bit {
	FOR_ATTACH = 1 << 0,
	FOR_READ = 1 << 1,
	FOR_TOP = 1 << 2,
	FOR_BENCH = 1 << 3,
	FOR_DETACH = 1 << 4,
};

/* Each of these is in the order of its option's choices. */
enum direction { DIRECTION_INOUT, DIRECTION_IN, DIRECTION_OUT };
enum link_type { LINK_TYPE_AUTO, LINK_TYPE_EN10MB, LINK_TYPE_LINUX_SLL2 };
enum preset { PRESET_FLOOD, PRESET_DOWNLOAD, PRESET_BULK, PRESET_MIX };

/* For ipring_options.directions. */
static inline uint32_t wanted_directions(enum direction direction)
{
	static const uint32_t wanted[] = { [DIRECTION_INOUT] = 0,
					   [DIRECTION_IN] = IPRING_WANT_IN,
					   [DIRECTION_OUT] = IPRING_WANT_OUT };

	return wanted[direction];
}

#define PEERS_MAX 16

struct bench_options {
	unsigned int preset;
	uint64_t frame_size, rate, senders, flows, stall_ms;
	const char *contenders;
	const char *peers[PEERS_MAX]; /* "NAME=COMMAND" */
	unsigned int peer_count;
	bool loss;
};

/* A number that is 0 was not given. */
struct options {
	enum command_bit command;
	struct ipring_options library; /* all but the handlers */
	char *filter;		       /* owns capture.filter */
	const char *filter_file;
	unsigned int direction;
	uint64_t duration_ns, stats_ns, interval_ns;
	const char *user;

	struct lines_options lines;
	bool format_given;
	unsigned int time_letters; /* how many times -t was given */

	const char *write;
	unsigned int link_type;
	uint64_t rotate_bytes, rotate_seconds;
	uint64_t rotate_files; /* once settled, only the -W that ends the capture */
	uint64_t keep_files, keep_bytes;

	struct bench_options bench;
	bool list_interfaces, help, version;
};

/* argv[0] is skipped, and options->command is set. */
int options_parse(struct options *options, int argc, char **argv);
void options_print_help(enum command_bit command);
