// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "commands.h"

#include "dump/dump.h"

static int run_read(void *values, int count, char **words)
{
	struct dump_options *options = values;
	int err;

	/* -D can come before the -r that turns "attach" into this command. */
	if (options->source.list_interfaces)
		return list_interfaces(options->source.library.netns);
	err = source_take_file(&options->source, &count, &words);
	return err ?: dump_packets(options, count, words);
}

static const struct command_group groups[] = {
	{ source_group, offsetof(struct dump_options, source), NULL },
	{ file_group, offsetof(struct dump_options, source), NULL },
	{ owner_group, offsetof(struct dump_options, source), NULL },
	{ run_group, offsetof(struct dump_options, run), "memory stats user" },
	{ lines_group, offsetof(struct dump_options, lines), NULL },
	{ writer_group, offsetof(struct dump_options, writer), NULL },
	{ 0 },
};

const struct command read_command = {
	.name = "read",
	.operands = "FILE...|- [OPTION...] [FILTER...]",
	.summary = "the same from pcap or pcapng files, without root",
	.examples =
		"  ipring read capture.pcapng --dns port 53\n"
		"  ipring read day/*.zst --since '2025-03-09 14:30' --until '2025-03-09 14:35'\n"
		"  ipring read old.pcap.gz --local 192.0.2.7 -Q out\n"
		"  ipring read capture.pcapng -w classic.pcap --format pcap\n",
	.groups = groups,
	.options_size = sizeof(struct dump_options),
	.run = run_read,
};
