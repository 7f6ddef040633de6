// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Puts a translated filter in place of the stubs of bpf/filter.h, in a program that is linked. */
#include <errno.h>
#include <linux/bpf.h>
#include <stdlib.h>

#include "kernel.h"

/* What is known about an instruction of the linked program. */
struct insn_info {
	bool starts_function;
	bool used;   /* of a function's start: the verifier refuses one that is never called */
	int address; /* of a function's start, in the spliced program */
};

struct splicer {
	const struct bpf_insn *program;
	struct insn_info *info; /* one more than instructions */
	int len;
	int stub, load_any;
	int inline_stub; /* in the hook, which is the first function; 0 if there is none */
};

/* A call, or a function's address that is taken for a callback. */
static bool names_function(const struct bpf_insn *insn)
{
	return (insn->code == (BPF_JMP | BPF_CALL) && insn->src_reg == BPF_PSEUDO_CALL) ||
	       (insn->code == (BPF_LD | BPF_IMM | BPF_DW) && insn->src_reg == BPF_PSEUDO_FUNC);
}

static int64_t named_function(const struct splicer *splicer, int at)
{
	return (int64_t)at + 1 + splicer->program[at].imm;
}

static int function_end(const struct splicer *splicer, int start)
{
	while (!splicer->info[++start].starts_function)
		;
	return start;
}

static bool find_functions(struct splicer *splicer)
{
	splicer->info[0].starts_function = splicer->info[splicer->len].starts_function = true;
	for (int at = 0; at < splicer->len; at++) {
		int64_t start = named_function(splicer, at);

		if (!names_function(&splicer->program[at]))
			continue;
		if (start <= 0 || start >= splicer->len)
			return false;
		splicer->info[start].starts_function = true;
	}
	return true;
}

/* The stub is the one function with the mark, and it calls one other function. */
static bool find_stub(struct splicer *splicer)
{
	int marks = 0, calls = 0;

	for (int at = 0, function = 0; at < splicer->len; at++) {
		const struct bpf_insn *insn = &splicer->program[at];

		if (splicer->info[at].starts_function)
			function = at;
		if (insn->code == (BPF_ALU64 | BPF_MOV | BPF_K) && insn->imm == FILTER_STUB_MARK) {
			splicer->stub = function;
			marks++;
		}
		if (insn->code == (BPF_ALU64 | BPF_MOV | BPF_K) && insn->imm == INLINE_STUB_MARK)
			splicer->inline_stub = at;
	}
	if (marks != 1 || !splicer->stub)
		return false;
	for (int at = splicer->stub, end = function_end(splicer, at); at < end; at++) {
		if (names_function(&splicer->program[at])) {
			splicer->load_any = (int)named_function(splicer, at);
			calls++;
		}
	}
	return calls == 1 && splicer->load_any != splicer->stub;
}

/* NOLINTNEXTLINE(misc-no-recursion): each function is visited once */
static void mark_used(struct splicer *splicer, int start)
{
	if (splicer->info[start].used || start == splicer->stub)
		return;
	splicer->info[start].used = true;
	for (int at = start, end = function_end(splicer, at); at < end; at++)
		if (names_function(&splicer->program[at]))
			mark_used(splicer, (int)named_function(splicer, at));
}

/* The other functions that stay follow from address on, in their order. Returns their end. */
static int lay_out(struct splicer *splicer, int address)
{
	for (int start = function_end(splicer, 0); start < splicer->len;
	     start = function_end(splicer, start)) {
		splicer->info[start].address = address;
		if (splicer->info[start].used)
			address += function_end(splicer, start) - start;
	}
	return address;
}

static void copy_function(const struct splicer *splicer, int start, struct bpf_insn *spliced)
{
	int to = splicer->info[start].address;

	for (int at = start, end = function_end(splicer, at); at < end; at++, to++) {
		spliced[to] = splicer->program[at];
		if (names_function(&spliced[to]))
			spliced[to].imm =
				splicer->info[named_function(splicer, at)].address - to - 1;
	}
}

/* The hook, the inline code, the other functions, and last the filter's. Returns the length. */
static int splice_into(struct splicer *splicer, const struct filter *filter, bool is_inline,
		       int ranges_fd, struct bpf_insn *spliced, int len)
{
	const int stub = splicer->inline_stub;
	struct placement placement = { .address = function_end(splicer, 0),
				       .resume = stub + 1,
				       .ranges_fd = ranges_fd,
				       .program_len = len };
	const struct bpf_insn to_inline = { BPF_JMP | BPF_JA,
					    .off = (int16_t)(placement.address - stub - 1) };
	const struct bpf_insn undecided = { BPF_ALU64 | BPF_MOV | BPF_K, .imm = INLINE_UNDECIDED };
	int end = is_inline ? filter_translate(filter, &placement, spliced) : placement.address;

	if (end < 0)
		return end;
	placement.address = splicer->info[splicer->stub].address = lay_out(splicer, end);
	placement.load_any = splicer->info[splicer->load_any].address;
	placement.resume = 0;
	for (int start = 0; spliced && start < splicer->len; start++)
		if (splicer->info[start].used)
			copy_function(splicer, start, spliced);
	if (spliced && stub)
		spliced[stub] = is_inline ? to_inline : undecided;
	return filter_translate(filter, &placement, spliced);
}

int filter_splice(const struct filter *filter, bool may_be_inline, int ranges_fd,
		  const struct bpf_insn *program, size_t len, struct bpf_insn **spliced)
{
	struct splicer splicer = { .program = program,
				   .info = calloc(len + 1, sizeof(struct insn_info)),
				   .len = (int)len };
	bool is_inline;
	int result = splicer.info ? -ENOEXEC : -ENOMEM;

	*spliced = NULL;
	if (splicer.info && find_functions(&splicer) && find_stub(&splicer)) {
		is_inline = may_be_inline && splicer.inline_stub && filter_can_be_inline(filter);
		mark_used(&splicer, 0);
		if (filter->needs & NEEDS_ANY_BYTE)
			mark_used(&splicer, splicer.load_any);
		result = splice_into(&splicer, filter, is_inline, ranges_fd, NULL, 0);
		*spliced = result > 0 ? calloc(result, sizeof(**spliced)) : NULL;
		result = *spliced ? splice_into(&splicer, filter, is_inline, ranges_fd, *spliced,
						result) :
				    -ENOMEM;
	}
	free(splicer.info);
	return result;
}
