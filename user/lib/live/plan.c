// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "loader.h"

#include <bpf/libbpf.h>
#include <string.h>
#include <sys/param.h>
#include <sys/utsname.h>

#include "error.h"
#include "filter/filter.h"
#include "keep.h"

#define BATCHED_MAX   2048
#define SHORT_SNAPLEN 160 /* up to this, packets are batched like headers */
#define HEADER_BATCH  4096
#define PACKET_BATCH  16384
#define BACKLOG_MAX   (1u << 20)

#define RULE_ROW(name, flag, function, most, traits) { flag, most, traits },
static const struct rule {
	uint32_t flag, most, traits;
} rules[] = { KEEP_RULES(RULE_ROW) };

_Static_assert(KEEP_RULE_COUNT <= 8 * sizeof((struct settings){}.keep_rules), "too many rules");

static bool needs_atomics(void)
{
#if defined(__x86_64__)
	struct utsname kernel;

	return !uname(&kernel) && strstr(kernel.version, "PREEMPT_RT");
#else
	return true;
#endif
}

static bool has_helper(enum bpf_prog_type type, enum bpf_func_id helper)
{
	return libbpf_probe_bpf_helper(type, helper, NULL) > 0;
}

/* Turns on the rules of bpf/keep.h that the options ask for, and returns all their traits. */
static uint32_t choose_rules(struct settings *settings, const struct ipring_options *options)
{
	uint32_t ip_max =
		settings->families & 1 << FAMILY_IPV6 ? IPV6_HEADERS_MAX : IPV4_HEADER_MAX;
	uint32_t most = TCP_HEADER_MAX, traits = 0, flags = options->flags;
	/* The reader cuts the quote off once it has found the owner. */
	bool quotes_beat_snaplen = flags & IPRING_OWNERS && !settings->snaplen;

	/* An ICMP error belongs to the owner of the packet that it quotes. */
	if (flags & IPRING_OWNERS)
		flags |= IPRING_ICMP_QUOTES;
	for (unsigned int number = 0; number < KEEP_RULE_COUNT; number++) {
		const struct rule *rule = &rules[number];
		bool beats_snaplen = rule->traits & RULE_BEATS_SNAPLEN ||
				     (number == KEEP_ICMP_QUOTES && quotes_beat_snaplen);

		if (!(flags & rule->flag) || (options->snaplen && !beats_snaplen))
			continue;
		settings->keep_rules |= 1 << number;
		most = MAX(most, rule->most);
		traits |= rule->traits;
	}
	settings->keep_max =
		MIN(MAX(LINK_HEADER_MAX + ip_max + most, settings->snaplen), FRAME_MAX);
	return traits;
}

static void plan_filter(struct settings *settings, const struct filter *filter, uint32_t flags)
{
	settings->filter = true;
	settings->filter_needs = filter->needs;
	/* The reader filters reassembled datagrams, tunnels and lookups, and needs the bytes. */
	if ((settings->keep_rules & READER_FILTERS || flags & FLAG_LOOKUPS) &&
	    filter->needs & NEEDS_LINK)
		settings->keep_link = true;
	settings->inner_extra = filter->inner_reach;
}

static void choose_batching(struct settings *settings)
{
	uint32_t batch = settings->snaplen > SHORT_SNAPLEN ? PACKET_BATCH : HEADER_BATCH;

	settings->backlog_limit = MIN(settings->ring_size / 8, BACKLOG_MAX);
	settings->batch_limit = MIN(batch, settings->ring_size / 16);
	settings->batched_max = MIN(settings->keep_max, BATCHED_MAX);
	settings->atomics = needs_atomics();
	/* Without barriers a per-CPU buffer cannot be read safely, so every record goes through the
	 * ring. */
	if (settings->atomics && !kernel_has_exchanges())
		settings->atomics = settings->batched_max = 0;
}

static enum fast_path choose_fast_path(const struct settings *settings, uint32_t rule_traits)
{
	bool ask_rules = rule_traits & RULE_IN_FAST_PATH;

	if (!settings->batched_max)
		return FAST_PATH_NONE;
	if (settings->keep_link)
		return ask_rules ? FAST_PATH_NONE : FAST_PATH_FRAMES;
	return ask_rules ? FAST_PATH_UNLESS_RULE : FAST_PATH_HEADERS;
}

/* Only the hooks that find names can keep DNS out of the sums. */
static bool can_sum(const struct settings *settings)
{
	return settings->fast_path == FAST_PATH_HEADERS ||
	       (settings->fast_path == FAST_PATH_UNLESS_RULE &&
		settings->keep_rules & 1 << KEEP_NAMES);
}

struct settings plan_settings(const struct ipring_options *options, const struct filter *filter,
			      bool xdp)
{
	struct settings settings = { .ring_size = options->buffer_size };
	uint32_t rule_traits;

	if (options->snaplen != IPRING_SNAPLEN_HEADERS)
		settings.snaplen = options->snaplen;
	settings.keep_link = settings.snaplen || options->flags & IPRING_LINK_HEADER;
	settings.families = options->families;
	settings.udp_is_vxlan = !!(options->flags & IPRING_UDP_IS_VXLAN);
	settings.owners = !!(options->flags & IPRING_OWNERS);
	/* A packet finds its owner by the order of their times. */
	settings.low_precision = options->flags & IPRING_LOW_PRECISION && !settings.owners;
	rule_traits = choose_rules(&settings, options);
	if (filter)
		plan_filter(&settings, filter, options->flags);
	/* The reader filters discarded packets, so it may need more of them than it delivers. */
	if (options->flags & IPRING_DROPS)
		settings.keep_max = MAX(settings.keep_max, BATCHED_MAX);
	choose_batching(&settings);
	settings.fast_path = choose_fast_path(&settings, rule_traits);
	/* A sum could take the capture past its count. */
	if (can_sum(&settings) && options->on_sum && !options->count)
		settings.fast_path = FAST_PATH_SUMS;
	if (options->flags & IPRING_MARK_DECRYPTED)
		settings.mark_decrypted =
			has_helper(BPF_PROG_TYPE_SCHED_CLS, BPF_FUNC_skb_get_xfrm_state);
	if (xdp)
		settings.xdp_frags = has_helper(BPF_PROG_TYPE_XDP, BPF_FUNC_xdp_load_bytes);
	return settings;
}
