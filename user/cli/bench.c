// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "commands.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "bench/bench.h"
#include "run/messages.h"

#define DEFAULT_FLOWS	    1024
#define DEFAULT_DURATION_NS (10 * NS_PER_SEC)

#define FIELD(name) offsetof(struct bench_options, name)

static SETTER(add_peer)
{
	struct bench_options *options = values;

	if (!strchr(argument.value, '='))
		return usage_error("--peer: '%s' is not NAME=COMMAND", argument.value);
	for (const char *at = argument.value; *at != '='; at++)
		if (iscntrl((unsigned char)*at))
			return usage_error("--peer: NAME has a control character");
	if (options->peer_count == PEERS_MAX)
		return usage_error("--peer: at most %d can be given", PEERS_MAX);
	options->peers[options->peer_count++] = argument.value;
	return 0;
}

static SETTER(set_family)
{
	struct bench_options *options = values;
	unsigned int choice = 0;
	int err = parse_choice(argument, spec->value, &choice);

	options->family = choice ? BENCH_IPV6 : BENCH_IPV4;
	return err;
}

/* clang-format off */
static const struct option_spec bench_group[] = {
	{ 330, "preset", 0, PRESET_NAMES, "small frames, 4.4 MB/s, TCP with offloads, TCP with UDP and DNS, VXLAN, or a VLAN", set_choice, FIELD(preset), 0, 0 },
	{ 335, "family", 0, "ipv4|ipv6", "of the traffic (ipv4; with IFACE, both)", set_family, 0, 0, 0 },
	{ 340, "size", 0, "BYTES", "frame size", set_count, FIELD(frame_size), 60, 1514 },
	{ 350, "rate", 0, "PPS", "packets a second for each contender", set_count, FIELD(rate), RATE_MIN, 100000000 },
	{ 360, "senders", 0, "N", "sending threads, one a core (1)", set_count, FIELD(senders), 1, 64 },
	{ 370, "flows", 0, "N", "distinct flows (1024)", set_count, FIELD(flows), 1, 1 << 24 },
	{ 380, "contenders", 0, "NAME[,NAME...]", "which rows to measure, such as ipring,tpacket-v3", set_string, FIELD(contenders), 0, 0 },
	{ 390, "peer", 0, "NAME=COMMAND", "also measure this command, run on $IFACE", add_peer, 0, 0, 0 },
	{ 400, "loss", 0, NULL, "find the rates and stalls at which packets get lost", set_true, FIELD(loss), 0, 0 },
	{ 410, "stall", 0, "MS", "how long the reader stalls under --loss (100)", set_count, FIELD(stall_ms), 1, 5000 },
	{ 0 }
};
/* clang-format on */

static struct workload workload_from(const struct bench_options *options)
{
	const struct preset *preset = &presets[options->preset];
	struct workload workload = {
		.preset = preset,
		.direction = options->source.direction ?: preset->direction,
		.family = options->family,
		.frame_size = preset->frame_size ?: 64 + extra_header_len(options->family),
		.flows = options->flows	       ?:
				 preset->flows ?:
						 DEFAULT_FLOWS,
		.senders = options->senders ?: 1,
		.duration_ns = options->run.duration_ns,
	};

	if (preset->added_len)
		workload.frame_size += preset->added_len(options->family);
	workload.frame_size = options->frame_size ?: workload.frame_size;
	workload.rate = options->rate ?: preset->bytes_per_second / workload.frame_size;
	return workload;
}

/* Watches the real interface, and makes the workload one like its traffic, for as long again. */
static int imitate(const struct bench_options *options, struct workload *workload)
{
	static struct observed observed;
	int err = observe(options, &observed);

	if (err)
		return err;
	if (options->lines.format != FORMAT_JSON)
		print_observed_text(&observed);
	say_differences(&observed);
	workload->observed = &observed;
	workload->rate = (uint64_t)MAX(observed_rate(&observed), RATE_MIN);
	workload->duration_ns = observed.duration_ns;
	return 0;
}

static int check(const struct bench_options *options)
{
	const struct frame_kind tcp = { .family = options->family, .proto = IPPROTO_TCP };
	const struct preset *preset = &presets[options->preset];
	bool shapes_traffic =
		options->frame_size || options->rate || options->senders || options->flows;

	if (options->lines.format == FORMAT_NONE)
		return usage_error("bench prints text or json");
	if (options->source.library.interfaces &&
	    (shapes_traffic || options->preset || options->loss))
		return usage_error(
			"bench reproduces the traffic of a real interface, so it takes no "
			"options that shape traffic");
	if (preset->is_stream && (shapes_traffic || options->loss))
		return usage_error("TCP shapes the traffic of --preset bulk by itself");
	if (options->family == BENCH_IPV6 && preset->is_stream)
		return usage_error("--preset bulk has only IPv4");
	/* A VLAN device keeps the tag beside an outgoing frame, which a packet socket cannot. */
	if (preset->put == put_frame_in_vlan && options->source.direction == DIRECTION_OUT)
		return usage_error("--preset vlan has only incoming frames");
	if (options->frame_size && options->frame_size < headers_len(&tcp))
		return usage_error("--size: the headers alone take %u bytes", headers_len(&tcp));
	if (options->frame_size && (preset->mix || preset->added_len))
		return usage_error("--preset %s has its own frame size%s", preset->name,
				   preset->mix ? "s" : "");
	if (options->loss && (options->senders || options->peer_count || options->run.duration_ns))
		return usage_error("--loss takes no --senders, --peer or --duration");
	if (options->stall_ms && !options->loss)
		return usage_error("--stall needs --loss");
	if (options->senders > cpu_count())
		return usage_error("--senders: there are only %u CPUs to send on", cpu_count());
	return 0;
}

static int run_bench(void *values, int word_count, char **words)
{
	static struct contender contenders[CONTENDERS_MAX];
	struct bench_options *options = values;
	struct workload workload;
	unsigned int count = 0;
	int err = word_count ? source_take_interfaces(&options->source, &word_count, &words) : 0;

	if (!options->family)
		options->family = options->source.library.interfaces ? BENCH_BOTH : BENCH_IPV4;
	if (!err)
		err = refuse_words(word_count, words);
	if (!err)
		err = check(options);
	if (!err)
		err = contenders_choose(options, contenders, &count);
	options->run.duration_ns = options->run.duration_ns ?: DEFAULT_DURATION_NS;
	workload = workload_from(options);
	if (!err && options->source.library.interfaces)
		err = imitate(options, &workload);
	if (!err)
		err = (options->loss ? compare_losses : compare_costs)(options, &workload,
								       contenders, count);
	end_progress();
	for (unsigned int i = 0; i < count; i++)
		contender_kill(&contenders[i]);
	bench_cgroup_remove();
	return err;
}

static const struct command_group groups[] = {
	{ source_group, offsetof(struct bench_options, source), "direction snaplen" },
	{ live_group, offsetof(struct bench_options, source), "interface buffer latency" },
	{ run_group, offsetof(struct bench_options, run), "duration" },
	{ format_group, offsetof(struct bench_options, lines), NULL },
	{ bench_group, 0, NULL },
	{ 0 },
};

const struct command bench_command = {
	.name = "bench",
	.operands = "[IFACE] [OPTION...]",
	.summary = "CPU use against raw-socket capture",
	.examples = "  sudo ipring bench\n"
		    "  sudo ipring bench --preset bulk\n"
		    "  sudo ipring bench --loss\n"
		    "  sudo ipring bench eth0 --duration 30\n",
	.groups = groups,
	.options_size = sizeof(struct bench_options),
	.run = run_bench,
};
