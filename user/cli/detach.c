// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "commands.h"

#include "cli.h"
#include "run/messages.h"
#include "run/run.h"

static int run_detach(void *values, int count, char **words)
{
	struct source_options *options = values;
	struct ipring_error error;
	int removed, err = source_take_interfaces(options, &count, &words);

	if (!err)
		err = refuse_words(count, words);
	if (err)
		return err;
	removed = ipring_detach(options->library.interfaces, options->library.netns, &error);
	if (removed < 0)
		return library_failure(removed, error.message);
	say("removed %d leftover filter%s", removed, removed == 1 ? "" : "s");
	return 0;
}

static const struct command_group groups[] = {
	{ live_group, 0, "interface netns" },
	{ 0 },
};

const struct command detach_command = {
	.name = "detach",
	.operands = "IFACE[,IFACE...]|any [OPTION...]",
	.summary = "remove what a killed ipring left on an old kernel",
	.examples = "  sudo ipring detach eth0\n",
	.groups = groups,
	.options_size = sizeof(struct source_options),
	.run = run_detach,
};
