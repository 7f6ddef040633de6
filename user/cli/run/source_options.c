// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "run.h"

#include <net/if_arp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "args/args.h"
#include "cli.h"
#include "escape.h"
#include "messages.h"

#define FIELD(name) offsetof(struct source_options, name)

static SETTER(set_buffer)
{
	struct source_options *options = values;
	uint64_t bytes = 0;
	int err = parse_size(argument, 1024, IPRING_BUFFER_MAX, &bytes);

	options->library.buffer_size = bytes;
	return err;
}

static SETTER(set_latency)
{
	struct source_options *options = values;
	uint64_t ms;
	int err = parse_count(argument, 0, IPRING_LATENCY_MAX, &ms);

	options->library.latency_ms = ms;
	options->library.flags &= ~IPRING_IMMEDIATE;
	options->library.flags |= ms ? 0 : IPRING_IMMEDIATE;
	return err;
}

static SETTER(set_immediate)
{
	return set_latency(values, spec, (struct argument){ argument.name, "0" });
}

static SETTER(set_time_stamp_type)
{
	struct source_options *options = values;
	unsigned int is_low = false;
	int err = parse_choice(argument, spec->value, &is_low);

	options->library.flags &= ~IPRING_LOW_PRECISION;
	options->library.flags |= is_low ? IPRING_LOW_PRECISION : 0;
	return err;
}

/* They are the same for every interface, so the rest of the line does not matter. */
static SETTER(list_time_stamp_types)
{
	puts("host          the host's precise clock, which is the default\n"
	     "host_lowprec  the same clock, read once in each tick of the kernel");
	exit(fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS);
}

static SETTER(set_snaplen)
{
	struct source_options *options = values;
	uint64_t len = IPRING_SNAPLEN_HEADERS;
	int err = 0;

	if (strcmp(argument.value, "headers") != 0)
		err = parse_count(argument, 0, IPRING_SNAPLEN_MAX, &len);
	options->library.snaplen = len ?: IPRING_SNAPLEN_MAX;
	return err;
}

static SETTER(set_family)
{
	static const uint32_t families[] = { IPRING_FAMILY_IPV4, IPRING_FAMILY_IPV6,
					     IPRING_FAMILY_IP, IPRING_FAMILY_ALL };
	struct source_options *options = values;
	unsigned int choice;
	int err = parse_choice(argument, spec->value, &choice);

	if (!err)
		options->library.families |= families[choice];
	return err;
}

static SETTER(set_udp_type)
{
	struct source_options *options = values;

	if (strcasecmp(argument.value, "vxlan") != 0)
		return usage_error(
			"-T takes only vxlan, not '%s'; for other protocols, pipe '-w -' to 'tcpdump -r - -T TYPE'",
			argument.value);
	options->library.flags |= IPRING_TUNNELS | IPRING_UDP_IS_VXLAN;
	return 0;
}

static SETTER(add_file)
{
	return file_names_add(&((struct source_options *)values)->files, argument.value);
}

static SETTER(add_file_list)
{
	return file_names_add_list(&((struct source_options *)values)->files, argument.value);
}

/* clang-format off */
const struct option_spec source_group[] = {
	{ 42, "family", 0, "ipv4|ipv6|ip|all", "which frames to take; ip is both versions", set_family, 0, 0, 0 },
	{ 43, "ipv4", '4', NULL, "take IPv4", set_flag, FIELD(library.families), 0, IPRING_FAMILY_IPV4 },
	{ 44, "ipv6", '6', NULL, "take IPv6; -46 takes both", set_flag, FIELD(library.families), 0, IPRING_FAMILY_IPV6 },
	{ 40, "direction", 'Q', "inout|in|out", "which packets to take", set_choice, FIELD(direction), 0, 0 },
	{ 50, "filter-file", 'F', "FILE", "read the filter from a file", set_string, FIELD(filter_file), 0, 0 },
	{ 70, "count", 'c', "N", "stop after N packets", set_count, FIELD(library.count), 1, UINT64_MAX },
	{ 160, "reassemble", 0, NULL, "put fragments together", set_flag, FIELD(library.flags), 0, IPRING_REASSEMBLE },
	{ 162, "tunnels", 0, NULL, "look inside VXLAN, Geneve, GRE, ERSPAN, GTP-U and IP in IP", set_flag, FIELD(library.flags), 0, IPRING_TUNNELS },
	{ 163, "udp-type", 'T', "vxlan", "the same, with VXLAN on any UDP port", set_udp_type, 0, 0, 0 },
	{ 180, "snaplen", 's', "N|headers", "bytes kept of each frame; 0 is all", set_snaplen, 0, 0, 0 },
	{ 420, "numeric", 'n', NULL, "no effect: names are never resolved", set_nothing, 0, 0, 0 },
	{ 0, NULL, 'N', NULL, NULL, set_nothing, 0, 0, 0 },
	{ 0, NULL, 'f', NULL, NULL, set_nothing, 0, 0, 0 },
	{ 450, "no-promiscuous-mode", 'p', NULL, "no effect: that is the default", set_nothing, 0, 0, 0 },
	{ 451, "dont-verify-checksums", 'K', NULL, "no effect: that is the default", set_nothing, 0, 0, 0 },
	{ 452, "no-optimize", 'O', NULL, "no effect: a filter selects the same either way", set_nothing, 0, 0, 0 },
	{ 261, "immediate-mode", 0, NULL, "the same as --latency 0", set_immediate, 0, 0, 0 },
	{ 0 }
};
/* clang-format on */

/* clang-format off */
const struct option_spec live_group[] = {
	{ 10, "interface", 'i', "IFACE", "the interface, as tcpdump takes it", set_string, FIELD(library.interfaces), 0, 0 },
	{ 30, "list-interfaces", 'D', NULL, "list the interfaces, with numbers for -i", set_true, FIELD(list_interfaces), 0, 0 },
	{ 165, "drops", 0, NULL, "also the packets that the kernel discards, with its reason", set_flag, FIELD(library.flags), 0, IPRING_DROPS },
	{ 250, "buffer", 'B', "SIZE", "ring size (16M); a bare number is KiB", set_buffer, 0, 0, 0 },
	{ 260, "latency", 0, "MS", "longest wait from packet to output (100)", set_latency, 0, 0, 0 },
	{ 265, "time-stamp-type", 'j', "host|host_lowprec", "host_lowprec is cheaper, and right to the kernel's tick", set_time_stamp_type, 0, 0, 0 },
	{ 266, "list-time-stamp-types", 'J', NULL, "list the choices for -j", list_time_stamp_types, 0, 0, 0 },
	{ 280, "hook", 0, "auto|tcx|clsact|xdp|xdp-generic|xdp-forced", "where in the kernel to watch", set_choice, FIELD(library.hook), 0, 0 },
	{ 290, "promisc", 0, NULL, "also take frames meant for other hosts", set_flag, FIELD(library.flags), 0, IPRING_PROMISC },
	{ 300, "netns", 0, "NAME|PID|PATH", "watch another network namespace", set_string, FIELD(library.netns), 0, 0 },
	{ 320, "debug", 0, NULL, "show libbpf's and the verifier's log", set_flag, FIELD(library.flags), 0, IPRING_DEBUG },
	{ 0 }
};
/* clang-format on */

/* clang-format off */
const struct option_spec file_group[] = {
	{ 20, "read", 'r', "FILE|-", "a file to read; several are merged by time", add_file, 0, 0, 0 },
	{ 21, "file-list", 0, "FILE", "read the files that this one lists; also -V FILE", add_file_list, 0, 0, 0 },
	{ 22, "since", 0, "TIME", "only packets from this time on, in ISO 8601", set_string, FIELD(since), 0, 0 },
	{ 23, "until", 0, "TIME", "only packets before this time", set_string, FIELD(until), 0, 0 },
	{ 60, "local", 0, "NET[,NET...]", "this host's networks, for a file without directions", set_string, FIELD(library.local), 0, 0 },
	{ 0 }
};
/* clang-format on */

/* The spec's max is the key. */
static SETTER(add_choice)
{
	struct source_options *options = values;
	size_t *count = &options->library.choice_count;
	struct ipring_choice *choices;

	if (!*argument.value)
		return usage_error("--%s: the value is empty", spec->name);
	choices = reallocarray(options->choices, *count + 1, sizeof(*choices));
	if (!choices)
		return out_of_memory();
	choices[(*count)++] = (struct ipring_choice){ spec->max, argument.value };
	options->library.choices = options->choices = choices;
	return 0;
}

/* clang-format off */
const struct option_spec owner_group[] = {
	{ 61, "process", 0, NULL, "show the process and container that own each packet", set_flag, FIELD(library.flags), 0, IPRING_OWNERS },
	{ 62, "pid", 0, "PID", "take only the packets of this process; repeat for more", add_choice, 0, 0, IPRING_CHOOSE_PID },
	{ 63, "children", 0, NULL, "with --pid: and those of its descendants", set_flag, FIELD(library.flags), 0, IPRING_CHILDREN },
	{ 64, "comm", 0, "NAME", "only those of processes with this name", add_choice, 0, 0, IPRING_CHOOSE_COMM },
	{ 65, "cgroup", 0, "PATH", "only those of this cgroup and the ones beneath it", add_choice, 0, 0, IPRING_CHOOSE_CGROUP },
	{ 66, "container", 0, "ID", "only those of this container, by id, name or host name", add_choice, 0, 0, IPRING_CHOOSE_CONTAINER },
	{ 67, "uid", 0, "USER", "only those of this user, by number or name", add_choice, 0, 0, IPRING_CHOOSE_UID },
	{ 0 }
};
/* clang-format on */

static void print_interface(void *ctx, const struct ipring_interface *iface, bool up)
{
	char name[ESCAPED_SIZE(IFNAMSIZ)];

	(void)ctx;
	*escape(name, iface->name, strlen(iface->name), ESCAPE_COLUMN) = '\0';
	printf("%-15s %-4s %-8s %u\n", name, up ? "up" : "down",
	       iface->ethernet ? "ethernet" : "ip", iface->slot + 1);
}

int list_interfaces(const char *netns)
{
	struct ipring_error error;
	int err = ipring_list_interfaces(netns, print_interface, NULL, &error);

	return err ? library_failure(err, error.message) : 0;
}

/* What the list of interfaces says about a command line that may name none. */
struct default_interface {
	const char *first_word;
	bool names_interface;
	char *choice;
};

static void consider_interface(void *ctx, const struct ipring_interface *iface, bool up)
{
	struct default_interface *found = ctx;

	found->names_interface |= !strcmp(iface->name, found->first_word);
	/* As tcpdump does, take the first of the list, but "any" rather than loopback. */
	if (!iface->slot && up && iface->type != ARPHRD_LOOPBACK)
		snprintf(found->choice, IFNAMSIZ, "%s", iface->name);
}

int source_choose_interface(struct source_options *options, int count, char **words)
{
	struct default_interface found = { .first_word = count ? words[0] : "",
					   .choice = options->chosen };
	struct ipring_error error;
	int err;

	if (options->library.interfaces || (count && !starts_filter(count, words)))
		return 0;
	snprintf(options->chosen, sizeof(options->chosen), "any");
	err = ipring_list_interfaces(options->library.netns, consider_interface, &found, &error);
	if (err)
		return library_failure(err, error.message);
	if (!found.names_interface)
		options->library.interfaces = options->chosen;
	return 0;
}

static void take_word(const char **name, int *count, char ***words)
{
	if (*name || !*count)
		return;
	*name = **words;
	++*words;
	--*count;
}

int source_take_interfaces(struct source_options *options, int *count, char ***words)
{
	if (options->since || options->until)
		return usage_error("--since and --until apply only to a file");
	take_word(&options->library.interfaces, count, words);
	if (!options->library.interfaces)
		return usage_error("name an interface, or 'any'; 'ipring -D' lists them");
	return 0;
}

int source_take_file(struct source_options *options, int *count, char ***words)
{
	struct file_names *files = &options->files;
	int err = file_names_take_words(files, count, words);

	if (err)
		return err;
	if (!files->count)
		return usage_error("name a capture file, or - for standard input");
	options->library.file = files->names[0];
	options->library.more_files = (const char *const *)files->names + 1;
	return time_window_set(&options->library, options->since, options->until);
}

static int read_filter_file(struct source_options *options)
{
	const char *path = options->filter_file;
	FILE *file = fopen(path, "re");
	size_t len = 0;
	int err;

	options->filter = file ? malloc(IPRING_FILTER_MAX + 2) : NULL;
	if (options->filter)
		len = fread(options->filter, 1, IPRING_FILTER_MAX + 1, file);
	err = !options->filter || ferror(file) ? -errno : 0;
	if (file)
		fclose(file);
	if (err || !options->filter)
		return usage_error("cannot read the filter from %s: %s", path, strerror(-err));
	options->filter[len] = '\0';
	if (strlen(options->filter) != len)
		return usage_error("%s holds NUL bytes, as UTF-16 does: save the filter as UTF-8",
				   path);
	return 0;
}

static int join_filter(struct source_options *options, int count, char **words)
{
	options->filter = join_words(count, words);
	return options->filter ? 0 : out_of_memory();
}

int source_take_filter(struct source_options *options, int count, char **words)
{
	int err = 0;

	if (count && options->filter_file)
		return usage_error("give the filter either with -F or as words, not both");
	if (count > 0)
		err = join_filter(options, count, words);
	else if (options->filter_file)
		err = read_filter_file(options);
	options->library.filter = options->filter;
	return err;
}

void source_free(struct source_options *options)
{
	free(options->filter);
	free(options->choices);
	file_names_free(&options->files);
}
