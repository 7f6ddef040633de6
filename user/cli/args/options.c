// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* One table of options drives both parsing and --help. */
#include "options.h"

#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "operands.h"
#include "values.h"

#define LIVE	 (FOR_ATTACH | FOR_TOP)
#define LINES	 (FOR_ATTACH | FOR_READ)
#define CAPTURES (LIVE | FOR_READ)
#define ALL	 (CAPTURES | FOR_BENCH | FOR_DETACH)

#define FIRST_LONG_ONLY 256
#define HELP_COLUMN	30
#define FILE_SIZE_MAX	(1ULL << 50)
#define FILES_MAX	1000000

struct option_spec {
	const char *name;
	char letter;
	const char *value; /* its name in the help, or the choices; NULL if it takes none */
	unsigned int commands;
	const char *help;
	int (*set)(struct options *options, const struct option_spec *spec,
		   struct argument argument);
	size_t field;	   /* offset in struct options */
	uint64_t min, max; /* for a flag of the library, max is the flag */
};

#define FIELD(name) offsetof(struct options, name)
#define SETTER(name)                                                            \
	static int name(struct options *options __attribute__((unused)),        \
			const struct option_spec *spec __attribute__((unused)), \
			struct argument argument __attribute__((unused)))
#define TARGET(type) ((type *)((char *)options + spec->field))

SETTER(set_true)
{
	*TARGET(bool) = true;
	return 0;
}

SETTER(set_flag)
{
	options->library.flags |= spec->max;
	return 0;
}

SETTER(set_nothing)
{
	return 0;
}

SETTER(set_string)
{
	if (*TARGET(const char *))
		return usage_error("--%s is given twice", spec->name);
	*TARGET(const char *) = argument.value;
	return *argument.value ? 0 : usage_error("--%s: the value is empty", spec->name);
}

/* As with tcpdump, "ipring -r FILE" needs no command. */
SETTER(set_input)
{
	options->command = FOR_READ;
	return set_string(options, spec, argument);
}

SETTER(set_count)
{
	return parse_count(argument, spec->min, spec->max, TARGET(uint64_t));
}

SETTER(set_seconds)
{
	return parse_seconds(argument, TARGET(uint64_t));
}

SETTER(set_choice)
{
	options->format_given |= spec->field == FIELD(lines.format);
	return parse_choice(argument, spec->value, TARGET(unsigned int));
}

SETTER(set_buffer)
{
	uint64_t bytes = 0;
	int err = parse_size(argument, 1024, IPRING_BUFFER_MAX, &bytes);

	options->library.buffer_size = bytes;
	return err;
}

SETTER(set_file_size)
{
	return parse_size(argument, 1000000, FILE_SIZE_MAX, &options->rotate_bytes);
}

/* A bare number counts files. */
SETTER(set_keep)
{
	if (argument.value[strspn(argument.value, "0123456789.")])
		return parse_size(argument, 1, FILE_SIZE_MAX, &options->keep_bytes);
	return parse_count(argument, 1, FILES_MAX, &options->keep_files);
}

SETTER(set_latency)
{
	uint64_t ms;
	int err = parse_count(argument, 0, IPRING_LATENCY_MAX, &ms);

	options->library.latency_ms = ms;
	options->library.flags &= ~IPRING_IMMEDIATE;
	options->library.flags |= ms ? 0 : IPRING_IMMEDIATE;
	return err;
}

SETTER(set_snaplen)
{
	uint64_t len = IPRING_SNAPLEN_HEADERS;
	int err = 0;

	if (strcmp(argument.value, "headers") != 0)
		err = parse_count(argument, 0, IPRING_SNAPLEN_MAX, &len);
	options->library.snaplen = len ?: IPRING_SNAPLEN_MAX;
	return err;
}

SETTER(add_peer)
{
	if (!strchr(argument.value, '='))
		return usage_error("--peer: '%s' is not NAME=COMMAND", argument.value);
	if (options->bench.peer_count == PEERS_MAX)
		return usage_error("--peer: at most %d can be given", PEERS_MAX);
	options->bench.peers[options->bench.peer_count++] = argument.value;
	return 0;
}

/* clang-format off */
static const struct option_spec specs[] = {
	{ "interface", 'i', "IFACE", LIVE | FOR_BENCH | FOR_DETACH, "the interface, as tcpdump takes it", set_string, FIELD(library.interfaces), 0, 0 },
	{ "read", 'r', "FILE|-", LINES, "the file to read, as tcpdump takes it", set_input, FIELD(library.file), 0, 0 },
	{ "list-interfaces", 'D', NULL, LIVE, "list the interfaces", set_true, FIELD(list_interfaces), 0, 0 },
	{ "direction", 'Q', "inout|in|out", CAPTURES | FOR_BENCH, "which packets to take", set_choice, FIELD(direction), 0, 0 },
	{ "filter-file", 'F', "FILE", CAPTURES, "read the filter from a file", set_string, FIELD(filter_file), 0, 0 },
	{ "local", 0, "NET[,NET...]", FOR_READ, "this host's networks, for a file without directions", set_string, FIELD(library.local), 0, 0 },
	{ "count", 'c', "N", CAPTURES, "stop after N packets", set_count, FIELD(library.count), 1, UINT64_MAX },
	{ "duration", 0, "SECONDS", LIVE | FOR_BENCH, "stop after this long", set_seconds, FIELD(duration_ns), 0, 0 },
	{ "interval", 0, "SECONDS", FOR_TOP, "time between reports (1)", set_seconds, FIELD(interval_ns), 0, 0 },

	{ "format", 0, "text|json|none", CAPTURES | FOR_BENCH, "lines, JSON Lines, or only count", set_choice, FIELD(lines.format), 0, 0 },
	{ "time", 0, "clock|epoch|iso", LINES, "how text shows times; also -tt (epoch), -tttt (iso)", set_choice, FIELD(lines.time_style), 0, 0 },
	{ "link-addresses", 'e', NULL, LINES, "show MAC addresses", set_true, FIELD(lines.link_addresses), 0, 0 },
	{ "verbose", 'v', NULL, LINES, "show header fields, options and what ICMP errors quote", set_true, FIELD(lines.verbose), 0, 0 },
	{ "dns", 0, NULL, LINES, "decode DNS and mDNS", set_true, FIELD(lines.dns), 0, 0 },
	{ "checksums", 0, NULL, LINES, "verify IP, TCP, UDP and ICMP checksums", set_true, FIELD(lines.checksums), 0, 0 },
	{ "reassemble", 0, NULL, LINES, "put fragments together", set_flag, 0, 0, IPRING_REASSEMBLE },
	{ "payload", 0, NULL, LINES, "show the bytes after the transport header", set_true, FIELD(lines.payload), 0, 0 },
	{ "snaplen", 's', "N|headers", LINES | FOR_BENCH, "bytes kept of each frame; 0 is all", set_snaplen, 0, 0, 0 },

	{ "write", 'w', "FILE|-", LINES, "write pcapng instead of lines", set_string, FIELD(write), 0, 0 },
	{ "link-type", 'y', "auto|EN10MB|LINUX_SLL2", LINES, "the written file's link type", set_choice, FIELD(link_type), 0, 0 },
	{ "rotate-size", 'C', "SIZE", LINES, "begin a new file at this size; a bare number is MB", set_file_size, 0, 0, 0 },
	{ "rotate-seconds", 'G', "SECONDS", LINES, "begin a new file at this interval", set_count, FIELD(rotate_seconds), 1, INT32_MAX },
	{ "rotate-count", 'W', "N", LINES, "with -C, keep the newest N files; with -G alone, end after N", set_count, FIELD(rotate_files), 1, FILES_MAX },
	{ "keep", 0, "N|SIZE", LINES, "keep the newest N files, or 20G of them, across runs", set_keep, 0, 0, 0 },

	{ "buffer", 'B', "SIZE", LIVE | FOR_BENCH, "ring size (16M); a bare number is KiB", set_buffer, 0, 0, 0 },
	{ "latency", 0, "MS", LIVE | FOR_BENCH, "longest wait from packet to output (100)", set_latency, 0, 0, 0 },
	{ "stats", 0, "SECONDS", LINES, "rates, drops and CPU on stderr; SIGUSR1 shows them once", set_seconds, FIELD(stats_ns), 0, 0 },
	{ "hook", 0, "auto|tcx|clsact|xdp|xdp-generic|xdp-forced", LIVE, "where in the kernel to watch", set_choice, FIELD(library.hook), 0, 0 },
	{ "promisc", 0, NULL, LIVE, "also take frames meant for other hosts", set_flag, 0, 0, IPRING_PROMISC },
	{ "netns", 0, "NAME|PATH", LIVE | FOR_DETACH, "watch another network namespace", set_string, FIELD(library.netns), 0, 0 },
	{ "user", 'Z', "USER", CAPTURES, "the user to become (under sudo, the one who ran it)", set_string, FIELD(user), 0, 0 },
	{ "debug", 0, NULL, LIVE, "show libbpf's and the verifier's log", set_flag, 0, 0, IPRING_DEBUG },

	{ "preset", 0, "flood|download|bulk|mix", FOR_BENCH, "small frames, 4.4 MB/s, TCP with offloads, or TCP, UDP and DNS", set_choice, FIELD(bench.preset), 0, 0 },
	{ "size", 0, "BYTES", FOR_BENCH, "frame size", set_count, FIELD(bench.frame_size), 60, 1514 },
	{ "rate", 0, "PPS", FOR_BENCH, "packets a second for each contender", set_count, FIELD(bench.rate), 100, 100000000 },
	{ "senders", 0, "N", FOR_BENCH, "sending threads, one a core (1)", set_count, FIELD(bench.senders), 1, 64 },
	{ "flows", 0, "N", FOR_BENCH, "distinct flows (1024)", set_count, FIELD(bench.flows), 1, 1 << 24 },
	{ "contenders", 0, "NAME[,NAME...]", FOR_BENCH, "of ipring, tpacket-v3, raw-socket, ipring-text, tcpdump", set_string, FIELD(bench.contenders), 0, 0 },
	{ "peer", 0, "NAME=COMMAND", FOR_BENCH, "also measure this command, run on $IFACE", add_peer, 0, 0, 0 },
	{ "loss", 0, NULL, FOR_BENCH, "find the rates and stalls at which packets get lost", set_true, FIELD(bench.loss), 0, 0 },
	{ "stall", 0, "MS", FOR_BENCH, "how long the reader stalls under --loss (100)", set_count, FIELD(bench.stall_ms), 1, 5000 },

	{ "numeric", 'n', NULL, CAPTURES, "no effect: names are never resolved", set_nothing, 0, 0, 0 },
	{ "line-buffered", 'l', NULL, LINES, "no effect: output is always flushed in time", set_nothing, 0, 0, 0 },
	{ "packet-buffered", 'U', NULL, LINES, "no effect, likewise", set_nothing, 0, 0, 0 },
	{ "no-promiscuous-mode", 'p', NULL, LIVE, "no effect: that is the default", set_nothing, 0, 0, 0 },
	{ "help", 'h', NULL, ALL, "show this help", set_true, FIELD(help), 0, 0 },
	{ "version", 'V', NULL, ALL, "show the version", set_true, FIELD(version), 0, 0 },
};
/* clang-format on */

void options_print_help(enum command_bit command)
{
	for (const struct option_spec *spec = specs; spec < specs + ARRAY_SIZE(specs); spec++) {
		int width;

		if (!(spec->commands & command))
			continue;
		width = spec->letter ? printf("  -%c, ", spec->letter) : printf("      ");
		width += printf("--%s%s%s", spec->name, spec->value ? " " : "", spec->value ?: "");
		if (width >= HELP_COLUMN - 1) {
			putchar('\n');
			width = 0;
		}
		printf("%*s%s\n", HELP_COLUMN - width, "", spec->help);
	}
}

static int key_of(const struct option_spec *spec)
{
	return spec->letter ?: FIRST_LONG_ONLY + (int)(spec - specs);
}

static int apply(struct options *options, int key, const char *word)
{
	if (key == 't' && options->command & LINES) {
		options->time_letters++;
		return 0;
	}
	if (key == ':')
		return usage_error("%s needs a value", word);
	for (const struct option_spec *spec = specs; spec < specs + ARRAY_SIZE(specs); spec++) {
		if (key_of(spec) != key)
			continue;
		if (!(spec->commands & options->command))
			return usage_error("--%s does not apply to this command", spec->name);
		return spec->set(options, spec, (struct argument){ spec->name, optarg });
	}
	if (key == '?' && optopt > ' ' && optopt < FIRST_LONG_ONLY && strchr("AXx", optopt))
		return usage_error("unknown option -%c; --payload shows a packet's bytes", optopt);
	if (key == 't' || (optopt > ' ' && optopt < FIRST_LONG_ONLY && word[1] != '-'))
		return usage_error("unknown option -%c; see --help", key == 't' ? key : optopt);
	return usage_error("unknown option %s; see --help", word);
}

int options_parse(struct options *options, int argc, char **argv)
{
	struct option long_options[ARRAY_SIZE(specs) + 1] = { 0 };
	char letters[2 * ARRAY_SIZE(specs) + 3] = ":t", *end = letters + 2;
	int key, result = 0;
	int err;

	for (size_t i = 0; i < ARRAY_SIZE(specs); i++) {
		long_options[i] =
			(struct option){ specs[i].name, !!specs[i].value, NULL, key_of(&specs[i]) };
		if (specs[i].letter)
			*end++ = specs[i].letter;
		if (specs[i].letter && specs[i].value)
			*end++ = ':';
	}
	options->library.size = sizeof(options->library);
	while (!result && (key = getopt_long(argc, argv, letters, long_options, NULL)) != -1)
		result = apply(options, key, argv[optind - 1]);
	if (result || options->help || options->version || options->list_interfaces)
		return result;
	err = take_operands(options, argc - optind, argv + optind);
	if (!err)
		err = settle_options(options);
	return err;
}
