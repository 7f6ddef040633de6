// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "commands.h"

#include "dump/dump.h"

static int run_drops(void *values, int count, char **words)
{
	struct dump_options *options = values;
	struct ipring_options *library = &options->source.library;
	int err;

	if (options->source.list_interfaces)
		return list_interfaces(library->netns);
	library->flags |= IPRING_DROPS | IPRING_ONLY_DROPS;
	err = source_choose_interface(&options->source, count, words);
	if (library->interfaces == options->source.chosen)
		library->interfaces = "any";
	if (!err)
		err = source_take_interfaces(&options->source, &count, &words);
	return err ?: dump_packets(options, count, words);
}

static const struct command_group groups[] = {
	{ source_group, offsetof(struct dump_options, source), NULL },
	{ live_group, offsetof(struct dump_options, source),
	  "interface list-interfaces buffer latency time-stamp-type list-time-stamp-types netns debug" },
	{ owner_group, offsetof(struct dump_options, source), NULL },
	{ run_group, offsetof(struct dump_options, run), NULL },
	{ lines_group, offsetof(struct dump_options, lines), NULL },
	{ writer_group, offsetof(struct dump_options, writer), NULL },
	{ 0 },
};

const struct command drops_command = {
	.name = "drops",
	.operands = "[IFACE[,IFACE...]|any] [OPTION...] [FILTER...]",
	.summary = "the packets that the kernel discards, and why",
	.examples = "  sudo ipring drops\n"
		    "  sudo ipring drops eth0 --process udp port 53\n",
	.groups = groups,
	.options_size = sizeof(struct dump_options),
	.run = run_drops,
};
