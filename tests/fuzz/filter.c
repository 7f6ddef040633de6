// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * Each byte picks a word of an expression; no word is a host name, so nothing is looked up. The
 * translation must jump only forward and within itself, or back into the hook, and must end with an
 * exit. The same bytes are a frame of each family, which the filter must not match if it says that
 * it cannot.
 */
#include "filter/filter.h"
#include "decode/decode.h"
#include "filter/compile.h"
#include "filter/kernel.h"

#include <assert.h>
#include <linux/bpf.h>
#include <stdlib.h>

/* Makes every other expression so long that it is compiled in pieces. */
#define PADDING	      " or port 9"
#define PADDING_TESTS 70

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* libpcap 1.10 loses memory on some syntax errors. */
const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void)
{
	return "leak:libpcap";
}

static void check_translation(const struct filter *filter)
{
	const struct bpf_insn call_next = { BPF_JMP | BPF_CALL, 0, BPF_PSEUDO_CALL, 0, 1 };
	const struct bpf_insn leave = { BPF_JMP | BPF_EXIT, 0, 0, 0, 0 };
	const struct bpf_insn mark = { BPF_ALU64 | BPF_MOV | BPF_K, 0, 0, 0, FILTER_STUB_MARK };
	const struct bpf_insn inline_mark = { BPF_ALU64 | BPF_MOV | BPF_K, 0, 0, 0,
					      INLINE_STUB_MARK };
	const struct bpf_insn stubs[] = { leave, inline_mark, call_next, leave,
					  mark,	 call_next,   leave,	 leave };
	struct bpf_insn *insns;
	int len = filter_splice(filter, true, -1, stubs, ARRAY_SIZE(stubs), &insns);

	assert(len > 0 && insns[len - 1].code == leave.code);
	for (int at = 0; at < len; at++)
		if (BPF_CLASS(insns[at].code) == BPF_JMP || BPF_CLASS(insns[at].code) == BPF_JMP32)
			assert((insns[at].off >= 0 || at + 1 + insns[at].off == 2) &&
			       (insns[at].code == leave.code || at + 1 + insns[at].off < len));
	free(insns);
}

static void check_run(struct filter *filter, uint16_t type, const uint8_t *data, size_t size)
{
	const struct ipring_interface iface = { .name = "" };
	struct ipring_packet packet = { .iface = &iface, .frame = data, .ethertype = type };

	packet.frame_len = packet.frame_captured = size < FRAME_MAX ? size : FRAME_MAX;
	decode_network(&packet);
	if (filter_matches(filter, &packet))
		assert(filter->can_match & 1U << family_of_type(type));
}

static void check(struct filter *filter, const uint8_t *data, size_t size)
{
	static const uint16_t types[] = { TYPE_IPV4, TYPE_IPV6, TYPE_ARP, TYPE_PPPOE, 0x8847, 38 };

	for (size_t i = 0; i < ARRAY_SIZE(types); i++)
		check_run(filter, types[i], data, size);
	for (uint32_t families = 1; families <= IPRING_FAMILY_ALL; families++) {
		bool can_match = filter_use_families(filter, families);

		assert(can_match == !!(families & filter->can_match));
		check_translation(filter);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const words[] = {
		"and",
		"or",
		"not",
		"(",
		")",
		"vlan",
		"inbound",
		"ifindex",
		"tcp",
		"udp",
		"icmp",
		"arp",
		"port 53",
		"host 10.0.0.1",
		"multicast",
		"greater",
		"len",
		"ether[",
		"ip[",
		"tcp[",
		"]",
		":2]",
		":4]",
		"0",
		"1",
		"13",
		"31",
		"4095",
		"4294967295",
		"=",
		">",
		"!=",
		"+",
		"-",
		"*",
		"/",
		"%",
		"&",
		"<<",
		">>",
		"# note\r",
		"\xef\xbb\xbf",
		"2119831552",
		"&&",
		"!",
		"ip[0] = 69",
		"geneve",
		"src",
		"dst",
		"port",
		"portrange 5-9",
		"net 10.0.0.0/8",
		"ip6",
		"icmp6",
		"ip6[",
		"stp",
		"mpls",
		"pppoes",
		"host ::1",
		"net 2001::/16",
		"ether proto",
		"12",
	};
	char expression[64 * 16 + PADDING_TESTS * sizeof(PADDING)] = "", *end = expression;
	struct filter *filter;

	for (size_t i = 0; i < size && i < 60; i++)
		end = stpcpy(stpcpy(end, words[data[i] % ARRAY_SIZE(words)]), " ");
	for (int i = 0; size % 2 && i < PADDING_TESTS; i++)
		end = stpcpy(end, PADDING);
	if (!filter_compile(expression, &filter, NULL) && filter)
		check(filter, data, size);
	filter_free(filter);
	return 0;
}
