// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* From an expression to its steps, by way of libpcap. */
#include <pcap/pcap.h>

#include <errno.h>
#include <stdlib.h>

#include "filter.h"

/* libpcap's optimizer takes 0.1 s at this size, and minutes at ten times as much. */
#define OPTIMIZED_TESTS_MAX 128

static struct step step_of(struct bpf_insn classic, uint32_t after)
{
	struct step step = { .code = classic.code, .k = classic.k, .next = { after, after } };

	if (classic.code == (BPF_JMP | BPF_JA)) {
		step.next[0] = step.next[1] = after + classic.k;
	} else if (BPF_CLASS(classic.code) == BPF_JMP) {
		step.next[false] += classic.jf;
		step.next[true] += classic.jt;
	}
	return step;
}

int filter_compile_text(const char *text, const char *as_given, bool optimize, struct code *code,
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
	code->steps = calloc(program.bf_len, sizeof(*code->steps));
	for (code->len = 0; code->steps && code->len < program.bf_len; code->len++)
		code->steps[code->len] = step_of(program.bf_insns[code->len], code->len + 1);
	pcap_freecode(&program);
	return code->steps ? 0 : fail(error, -ENOMEM, "out of memory");
}

static int compile(struct filter *filter, const char *as_given, const char *text, int tests,
		   struct ipring_error *error)
{
	int result;

	if (tests <= OPTIMIZED_TESTS_MAX)
		result = filter_compile_text(text, as_given, true, &filter->code, error);
	else
		result = filter_compile_long(filter, text, error);
	if (result)
		return result;
	filter->frame = malloc(ETHER_LEN + FRAME_MAX);
	result = filter->frame ? filter_simplify(filter) : -ENOMEM;
	if (result < 0)
		return fail(error, result, "out of memory");
	if (!result)
		return fail(error, -EINVAL,
			    "filter: it matches no IPv4 packet, and ipring sees IPv4 only");
	return 0;
}

int filter_compile(const char *expression, struct filter **filter, struct ipring_error *error)
{
	char *text = NULL;
	int result = filter_rewrite(expression, &text, error);

	*filter = result > 0 ? calloc(1, sizeof(**filter)) : NULL;
	if (*filter)
		result = compile(*filter, expression, text, result, error);
	else if (result > 0)
		result = fail(error, -ENOMEM, "out of memory");
	free(text);
	return result;
}

void filter_free(struct filter *filter)
{
	if (!filter)
		return;
	free(filter->code.steps);
	free(filter->ranges);
	free(filter->frame);
	free(filter);
}
