// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* One table of commands drives both dispatch and --help. */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "args/args.h"
#include "cli.h"
#include "commands.h"
#include "dump/dump.h"
#include "run/messages.h"

#define EXIT_USAGE 2

static const struct command *const commands[] = { &attach_command, &read_command,
						  &top_command,	   &flows_command,
						  &drops_command,  &bench_command,
						  &detach_command, NULL };

static void print_overview(FILE *to)
{
	fputs("ipring shows every IPv4 packet that enters or leaves this host.\n\n"
	      "Usage: ipring COMMAND [OPTION...]\n"
	      "       ipring [-i IFACE|-r FILE] [OPTION...] [FILTER...]    as tcpdump\n\nCommands:\n",
	      to);
	for (size_t i = 0; commands[i]; i++)
		fprintf(to, "  %-8s%s\n", commands[i]->name, commands[i]->summary);
	fputs("\nExamples:\n", to);
	for (size_t i = 0; commands[i]; i++)
		fputs(commands[i]->examples, to);
	fputs("\n'ipring COMMAND --help' lists a command's options, and 'ipring -D' the interfaces.\n"
	      "The manual begins at 'man ipring'.\n",
	      to);
}

static void print_help(const struct command *command)
{
	printf("Usage: ipring %s %s\n  %s\n\nOptions:\n", command->name, command->operands,
	       command->summary);
	print_options(command);
	printf("\nExamples:\n%s\nSee also 'man ipring-%s'.\n", command->examples, command->name);
}

/* -r and -V gather names while they are parsed, and the command may never get to run. */
static void free_options(const struct command *command, char *options)
{
	for (const struct command_group *group = command->groups; options && group->specs; group++)
		if (group->specs == source_group)
			file_names_free(
				&((struct source_options *)(options + group->offset))->files);
	free(options);
}

static int run(const struct command *command, bool as_tcpdump, int argc, char **argv)
{
	struct invocation call = { .command = command,
				   .as_tcpdump = as_tcpdump,
				   .options = calloc(1, command->options_size) };
	int err = call.options ? parse_arguments(&call, commands, argc, argv) : out_of_memory();

	if (!err && as_tcpdump)
		((struct dump_options *)call.options)->as_tcpdump = true;
	if (!err && call.help && !as_tcpdump)
		print_help(command);
	else if (!err && call.help)
		print_overview(stdout);
	else if (!err && call.version)
		printf("ipring %s\n", ipring_version());
	else if (!err)
		err = call.command->run(call.options, call.word_count, call.words);
	free_options(call.command, call.options);
	if (fflush(stdout) && errno != EPIPE)
		return errno_failure("cannot write to standard output: %m");
	return err;
}

/*
 * Started by "unshare" without --fork, a process has other namespaces for its children than for
 * itself, and the kernel then lets it start no thread.
 */
static void give_children_own_namespace(const char *own)
{
	int fd = open(own, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return;
	setns(fd, 0);
	close(fd);
}

static int dispatch(int argc, char **argv)
{
	if (argc < 2 || !strcmp(argv[1], "help")) {
		print_overview(argc < 2 ? stderr : stdout);
		return argc < 2 ? -EUSAGE : 0;
	}
	give_children_own_namespace("/proc/self/ns/pid");
	give_children_own_namespace("/proc/self/ns/time");
	/* As with tcpdump, "ipring -i eth0", "ipring -D" and "ipring port 53" need no command. */
	if (argv[1][0] == '-' || starts_filter(argc - 1, argv + 1))
		return run(&attach_command, true, argc, argv);
	for (size_t i = 0; commands[i]; i++)
		if (!strcmp(argv[1], commands[i]->name))
			return run(commands[i], false, argc - 1, argv + 1);
	return usage_error("unknown command '%s'; see 'ipring --help'", argv[1]);
}

int main(int argc, char **argv)
{
	int err = dispatch(argc, argv);

	if (err == -EUSAGE)
		return EXIT_USAGE;
	return err ? EXIT_FAILURE : EXIT_SUCCESS;
}
