// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* The parts that libpcap does: compiling an expression, and running it outside the kernel. */
#include <pcap/pcap.h>

#include <errno.h>
#include <net/ethernet.h>
#include <stdlib.h>

#include "filter.h"

/* libpcap's optimizer takes 0.1 s at this size, and minutes at ten times as much. */
#define OPTIMIZED_TESTS_MAX 128

_Static_assert(sizeof(struct bpf_insn) == sizeof(struct sock_filter), "classic BPF differs");

static int compile(struct filter *filter, const char *as_given, const char *text, bool optimize,
		   struct ipring_error *error)
{
	pcap_t *ethernet = pcap_open_dead(DLT_EN10MB, FRAME_MAX);
	struct bpf_program program = { 0 };
	int err = 0;

	if (!ethernet)
		return fail(error, -ENOMEM, "out of memory");
	if (pcap_compile(ethernet, &program, text, optimize, PCAP_NETMASK_UNKNOWN))
		err = fail(error, -EINVAL, "filter: %s, in '%.100s%s'", pcap_geterr(ethernet),
			   as_given, strnlen(as_given, 101) > 100 ? "..." : "");
	pcap_close(ethernet);
	if (err)
		return err;
	filter->len = program.bf_len;
	filter->classic = calloc(filter->len, sizeof(*filter->classic));
	if (filter->classic)
		memcpy(filter->classic, program.bf_insns, filter->len * sizeof(*filter->classic));
	pcap_freecode(&program);
	filter->frame = malloc(ETHER_LEN + FRAME_MAX);
	err = filter->classic && filter->frame ? filter_simplify(filter) : -ENOMEM;
	if (!err)
		return fail(error, -EINVAL,
			    "filter: it matches no IPv4 packet, and ipring sees IPv4 only");
	return err < 0 ? fail(error, err, "out of memory") : 0;
}

int filter_compile(const char *expression, struct filter **filter, struct ipring_error *error)
{
	char *text = NULL;
	int result = filter_rewrite(expression, &text, error);

	*filter = result > 0 ? calloc(1, sizeof(**filter)) : NULL;
	if (result > 0)
		result = *filter ? compile(*filter, expression, text, result <= OPTIMIZED_TESTS_MAX,
					   error) :
				   fail(error, -ENOMEM, "out of memory");
	free(text);
	return result;
}

void filter_free(struct filter *filter)
{
	if (!filter)
		return;
	free(filter->classic);
	free(filter->steps);
	free(filter->frame);
	free(filter);
}

static void fill_in_facts(struct filter *filter, const struct ipring_packet *packet)
{
	const uint32_t facts[FACT_COUNT] = {
		[FACT_OUTER_VLAN] = packet->vlan_count > 0 ? packet->vlan[0] : FACT_NO_VLAN,
		[FACT_INNER_VLAN] = packet->vlan_count > 1 ? packet->vlan[1] : FACT_NO_VLAN,
		[FACT_DIRECTION] = packet->direction,
		[FACT_IFINDEX] = packet->iface->index,
	};

	for (uint32_t at = 0; at < filter->len; at++)
		if (filter->steps[at].place == IN_FACTS)
			filter->classic[at] =
				(struct sock_filter){ .code = BPF_LD | BPF_IMM,
						      .k = facts[filter->steps[at].k] };
}

bool filter_matches(struct filter *filter, const struct ipring_packet *packet)
{
	uint32_t captured = packet->frame_captured - packet->link_len;
	const uint8_t *frame = packet->frame;

	if (filter->needs & NEEDS_FACTS)
		fill_in_facts(filter, packet);
	if (packet->link_len != ETHER_LEN) {
		frame = memset(filter->frame, 0, ETHER_LEN);
		memcpy(filter->frame, packet->frame, packet->link_len ? ETHER_ADDRS_LEN : 0);
		filter->frame[ETHER_ADDRS_LEN] = ETHERTYPE_IP >> 8;
		memcpy(filter->frame + ETHER_LEN, packet->ip, captured);
	}
	return bpf_filter((const struct bpf_insn *)filter->classic, frame,
			  ETHER_LEN + packet->frame_len - packet->link_len, ETHER_LEN + captured);
}
