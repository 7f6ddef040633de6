// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "attach.h"

#include <net/if.h>
#include <net/if_arp.h>
#include <stdio.h>
#include <string.h>

#include "args/filter_start.h"
#include "dump/dump.h"
#include "list.h"
#include "read.h"
#include "run/messages.h"
#include "run/owners.h"

/* What the list of interfaces says about a command line that may name none. */
struct survey {
	const char *first_word;
	bool names_interface;
	char choice[IFNAMSIZ];
};

static void survey_interface(void *ctx, const struct ipring_interface *iface, bool up)
{
	struct survey *survey = ctx;

	survey->names_interface |= !strcmp(iface->name, survey->first_word);
	/* As tcpdump does, take the first of the list, but "any" rather than loopback. */
	if (!iface->slot && up && iface->type != ARPHRD_LOOPBACK)
		snprintf(survey->choice, sizeof(survey->choice), "%s", iface->name);
}

/* Leaves the choice to the first word if an interface is called so, even "port" or "vlan". */
static int choose_interface(struct ipring_options *source, struct survey *survey)
{
	struct ipring_error error;
	int err = ipring_list_interfaces(source->netns, survey_interface, survey, &error);

	if (err)
		return library_failure(err, error.message);
	if (!survey->names_interface)
		source->interfaces = survey->choice;
	return 0;
}

static int attach(struct dump_options *options, int count, char **words, bool may_lack_interface)
{
	struct survey survey = { .first_word = count ? words[0] : "", .choice = "any" };
	int err = 0;

	if (options->source.list_interfaces)
		return list_interfaces(options->source.library.netns);
	if (may_lack_interface && !options->source.library.interfaces)
		err = choose_interface(&options->source.library, &survey);
	if (!err)
		err = source_take_interfaces(&options->source, &count, &words);
	return err ?: dump_packets(options, count, words);
}

static int run_attach(void *options, int count, char **words)
{
	return attach(options, count, words, !count);
}

static int run_unnamed(void *options, int count, char **words)
{
	((struct dump_options *)options)->as_tcpdump = true;
	return attach(options, count, words, !count || starts_filter(count, words));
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

const struct command unnamed_command = {
	.groups = groups,
	.options_size = sizeof(struct dump_options),
	.with_file = &unnamed_read_command,
	.run = run_unnamed,
};
