// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* The splice, on programs that no build of bpf/ gives today. */
#include <errno.h>
#include <linux/bpf.h>
#include <stdlib.h>

#include "filter/filter.h"
#include "filter/kernel.h"
#include "unit.h"

#define CALL(from, to) { BPF_JMP | BPF_CALL, 0, BPF_PSEUDO_CALL, 0, (to) - (from) - 1 }
#define SET(value)     { BPF_ALU64 | BPF_MOV | BPF_K, 0, 0, 0, value }
#define EXIT	       { BPF_JMP | BPF_EXIT, 0, 0, 0, 0 }

enum { LOAD_ANY = 1001, OTHER };

static int splice_filter(const char *expression, const struct bpf_insn *program, size_t len,
			 struct bpf_insn **spliced)
{
	struct filter *filter;
	int result;

	assert_int_equal(filter_compile(expression, &filter, NULL), 0);
	result = filter_splice(filter, true, -1, program, len, spliced);
	filter_free(filter);
	return result;
}

static const struct bpf_insn *callee(const struct bpf_insn *insn)
{
	while (insn->code != (BPF_JMP | BPF_CALL))
		insn++;
	return insn + 1 + insn->imm;
}

static void other_functions_stay_and_unused_ones_go(void **state)
{
	const struct bpf_insn program[] = {
		CALL(0, 8), CALL(1, 3), EXIT,	       SET(FILTER_STUB_MARK),
		CALL(4, 6), EXIT,	SET(LOAD_ANY), EXIT,
		SET(OTHER), EXIT,
	};
	struct bpf_insn *spliced;
	int len = splice_filter("ip[100] = 1", program, ARRAY_SIZE(program), &spliced);

	assert_true(len > 0);
	assert_int_equal(callee(spliced)->imm, OTHER);
	assert_int_equal(callee(callee(spliced + 1))->imm, LOAD_ANY);
	free(spliced);

	len = splice_filter("udp", program, ARRAY_SIZE(program), &spliced);
	assert_true(len > 0);
	assert_int_equal(callee(spliced)->imm, OTHER);
	for (int at = 0; at < len; at++)
		assert_true(spliced[at].imm != LOAD_ANY && spliced[at].imm != FILTER_STUB_MARK);
	free(spliced);
}

static void a_stub_of_another_shape_is_refused(void **state)
{
	const struct bpf_insn programs[][6] = {
		{ SET(0), SET(0), SET(0), SET(0), SET(0), EXIT },
		{ CALL(0, 2), EXIT, SET(0), CALL(3, 5), EXIT, EXIT },
		{ SET(FILTER_STUB_MARK), CALL(1, 3), EXIT, SET(0), SET(0), EXIT },
		{ CALL(0, 2), EXIT, SET(FILTER_STUB_MARK), SET(0), SET(0), EXIT },
		{ CALL(0, 2), EXIT, SET(FILTER_STUB_MARK), CALL(3, 6), EXIT, EXIT },
		{ CALL(0, 2), EXIT, SET(FILTER_STUB_MARK), CALL(3, 5), EXIT,
		  SET(FILTER_STUB_MARK) },
	};
	struct bpf_insn *spliced;

	for (size_t i = 0; i < ARRAY_SIZE(programs); i++)
		assert_int_equal(splice_filter("udp", programs[i], ARRAY_SIZE(*programs), &spliced),
				 -ENOEXEC);
}

/* Nothing else would show that a usual filter had lost its speed. */
static void usual_filters_go_inline(void **state)
{
	const struct {
		const char *expression;
		bool is_inline;
	} cases[] = {
		{ "tcp port 443", true },
		{ "host 192.0.2.1 and not port 22", true },
		{ "tcp[tcpflags] & tcp-syn != 0", true },
		{ "net 2001:db8::/32 or udp portrange 1-99", true },
		{ "vlan 5", false },
		{ "inbound", false },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct filter *filter;

		assert_int_equal(filter_compile(cases[i].expression, &filter, NULL), 0);
		assert_int_equal(filter_can_be_inline(filter), cases[i].is_inline);
		filter_free(filter);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(usual_filters_go_inline),
		cmocka_unit_test(other_functions_stay_and_unused_ones_go),
		cmocka_unit_test(a_stub_of_another_shape_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
