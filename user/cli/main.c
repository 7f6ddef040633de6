// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* One table of commands drives both dispatch and --help. */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "args/options.h"

#define EXIT_USAGE 2

struct command {
	const char *name;
	enum command_bit bit;
	int (*run)(struct options *options);
	const char *operands;
	const char *summary;
	const char *examples;
};

static const struct command commands[] = {
	{ "attach", FOR_ATTACH, command_capture, "IFACE[,IFACE...]|any [OPTION...] [FILTER...]",
	  "one line a packet, or a capture file",
	  "  sudo ipring attach eth0\n"
	  "  sudo ipring attach eth0 -Q out tcp port 443 and not host 10.0.0.1\n"
	  "  sudo ipring attach any --format json | jq -r .dst\n"
	  "  sudo ipring attach eth0 -w - | wireshark -k -i -\n" },
	{ "read", FOR_READ, command_capture, "FILE|- [OPTION...] [FILTER...]",
	  "the same from a pcap or pcapng file, without root",
	  "  ipring read capture.pcapng --dns port 53\n"
	  "  zcat old.pcap.gz | ipring read - --local 192.0.2.7 -Q out\n" },
	{ "top", FOR_TOP, command_top, "IFACE[,IFACE...]|any [OPTION...] [FILTER...]",
	  "who talks to whom, live",
	  "  sudo ipring top eth0\n"
	  "  sudo ipring top any --format json --interval 10 not port 22\n" },
	{ "bench", FOR_BENCH, command_bench, "[IFACE] [OPTION...]",
	  "CPU use against raw-socket capture",
	  "  sudo ipring bench\n"
	  "  sudo ipring bench --loss\n"
	  "  sudo ipring bench eth0 --duration 30\n" },
	{ "detach", FOR_DETACH, command_detach, "IFACE[,IFACE...]|any [OPTION...]",
	  "remove what a killed ipring left on an old kernel", "  sudo ipring detach eth0\n" },
};

static void print_overview(FILE *to)
{
	fputs("ipring shows every IPv4 packet that enters or leaves this host.\n\n"
	      "Usage: ipring COMMAND [OPTION...]\n\nCommands:\n",
	      to);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		fprintf(to, "  %-8s%s\n", commands[i].name, commands[i].summary);
	fputs("\nExamples:\n", to);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		fputs(commands[i].examples, to);
	fputs("\n'ipring COMMAND --help' lists a command's options, and 'ipring -D' the interfaces.\n",
	      to);
}

static void print_help(const struct command *command)
{
	printf("Usage: ipring %s %s\n  %s\n\nOptions:\n", command->name, command->operands,
	       command->summary);
	options_print_help(command->bit);
	printf("\nExamples:\n%s", command->examples);
}

static int run(const struct command *command, bool named, int argc, char **argv)
{
	struct options options = { .command = command->bit };
	int err = options_parse(&options, argc, argv);

	if (!err && options.help && named)
		print_help(command);
	else if (!err && options.help)
		print_overview(stdout);
	else if (!err && options.version)
		printf("ipring %s\n", ipring_version());
	else if (!err)
		err = options.list_interfaces ? list_interfaces(&options) : command->run(&options);
	free(options.filter);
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
	/* As with tcpdump, "ipring -i eth0" and "ipring -D" need no command. */
	if (argv[1][0] == '-')
		return run(&commands[0], false, argc, argv);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (!strcmp(argv[1], commands[i].name))
			return run(&commands[i], true, argc - 1, argv + 1);
	return usage_error("unknown command '%s'; see 'ipring --help'", argv[1]);
}

int main(int argc, char **argv)
{
	int err = dispatch(argc, argv);

	if (err == -EUSAGE)
		return EXIT_USAGE;
	return err ? EXIT_FAILURE : EXIT_SUCCESS;
}
