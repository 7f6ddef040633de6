// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "commands.h"

#include "dump/dump.h"

static int run_attach(void *values, int count, char **words)
{
	struct dump_options *options = values;
	int err = 0;

	if (options->source.list_interfaces)
		return list_interfaces(options->source.library.netns);
	/* After "attach", the first word is always the interface. */
	if (!count || options->as_tcpdump)
		err = source_choose_interface(&options->source, count, words);
	if (!err)
		err = source_take_interfaces(&options->source, &count, &words);
	return err ?: dump_packets(options, count, words);
}

static const struct command_group groups[] = {
	{ source_group, offsetof(struct dump_options, source), NULL },
	{ live_group, offsetof(struct dump_options, source), NULL },
	{ file_group, offsetof(struct dump_options, source), "read file-list" },
	{ owner_group, offsetof(struct dump_options, source), NULL },
	{ run_group, offsetof(struct dump_options, run), NULL },
	{ lines_group, offsetof(struct dump_options, lines), NULL },
	{ writer_group, offsetof(struct dump_options, writer), NULL },
	{ 0 },
};

const struct command attach_command = {
	.name = "attach",
	.operands = "IFACE[,IFACE...]|any [OPTION...] [FILTER...]",
	.summary = "one line a packet, or a capture file",
	.examples = "  sudo ipring attach eth0\n"
		    "  sudo ipring attach eth0 -Q out tcp port 443 and not host 10.0.0.1\n"
		    "  sudo ipring attach any --format json | jq -r .dst\n"
		    "  sudo ipring attach eth0 -w incident --before 30 --trigger 'icmp[0] = 3'\n"
		    "  sudo ipring attach eth0 -w - | wireshark -k -i -\n",
	.groups = groups,
	.options_size = sizeof(struct dump_options),
	/* As with tcpdump, "ipring -r FILE" needs no command. */
	.with_file = &read_command,
	.run = run_attach,
};
