// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* The one place that calls libpcap. */
#include <pcap/pcap.h>

#include <errno.h>
#include <stdlib.h>

#include "compile.h"

/* As tcpdump has it, live and in files: "ip broadcast" is to 255.255.255.255 or 0.0.0.0. */
#define NETMASK 0

static struct instruction insn_of(struct bpf_insn classic, uint32_t after)
{
	struct instruction insn = { .code = classic.code,
				    .k = classic.k,
				    .next = { after, after } };

	if (classic.code == (BPF_JMP | BPF_JA)) {
		insn.next[0] = insn.next[1] = after + classic.k;
	} else if (BPF_CLASS(classic.code) == BPF_JMP) {
		insn.next[false] += classic.jf;
		insn.next[true] += classic.jt;
	}
	return insn;
}

int filter_compile_text(const char *text, const char *as_given, bool optimize, struct code *code,
			struct ipring_error *error)
{
	pcap_t *ethernet = pcap_open_dead(DLT_EN10MB, FRAME_MAX);
	struct bpf_program program = { 0 };
	int err = 0;

	if (!ethernet)
		return fail(error, -ENOMEM, "out of memory");
	if (pcap_compile(ethernet, &program, text, optimize, NETMASK))
		err = fail(error, -EINVAL, "filter: %s, in '%.100s%s'", pcap_geterr(ethernet),
			   as_given, strnlen(as_given, 101) > 100 ? "..." : "");
	pcap_close(ethernet);
	if (err)
		return err;
	code->insns = calloc(program.bf_len, sizeof(*code->insns));
	for (code->len = 0; code->insns && code->len < program.bf_len; code->len++)
		code->insns[code->len] = insn_of(program.bf_insns[code->len], code->len + 1);
	pcap_freecode(&program);
	return code->insns ? 0 : fail(error, -ENOMEM, "out of memory");
}

static void append_moved(struct code *to, const struct code *from)
{
	const uint32_t start = to->len;

	for (uint32_t at = 0; at < from->len; at++) {
		struct instruction *insn = &to->insns[to->len++];

		*insn = from->insns[at];
		insn->next[false] += start;
		insn->next[true] += start;
	}
}

int filter_branch_on_ipv6(struct code *code, const struct code *for_ipv6)
{
	struct code both = { calloc(2 + code->len + for_ipv6->len, sizeof(struct instruction)), 2 };

	if (!both.insns)
		return -ENOMEM;
	both.insns[0] =
		(struct instruction){ BPF_LD | BPF_ABS | BPF_H, ETHER_ADDRS_LEN, .next = { 1, 1 } };
	both.insns[1] = (struct instruction){ BPF_JMP | BPF_JEQ | BPF_K, TYPE_IPV6,
					      .next = { 2, 2 + code->len } };
	append_moved(&both, code);
	append_moved(&both, for_ipv6);
	free(code->insns);
	*code = both;
	return 0;
}
