// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Puts a translated filter in place of the stub of bpf/filter.h, in a program that is linked. */
#include <errno.h>
#include <linux/bpf.h>
#include <stdlib.h>

#include "splice.h"
#include "translate.h"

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

/* The functions that stay keep their order, and the filter follows. Returns its address. */
static int lay_out(struct splicer *splicer)
{
	int address = 0;

	for (int start = 0; start < splicer->len; start = function_end(splicer, start)) {
		splicer->info[start].address = address;
		if (splicer->info[start].used)
			address += function_end(splicer, start) - start;
	}
	splicer->info[splicer->stub].address = address;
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

static int splice_into(struct splicer *splicer, const struct filter *filter, int ranges_fd,
		       struct bpf_insn **spliced)
{
	int address, len;

	if (!find_functions(splicer) || !find_stub(splicer))
		return -ENOEXEC;
	mark_used(splicer, 0);
	if (filter->needs & NEEDS_ANY_BYTE)
		mark_used(splicer, splicer->load_any);
	address = lay_out(splicer);
	len = filter_translate(filter, address, splicer->info[splicer->load_any].address, ranges_fd,
			       spliced);
	for (int start = 0; len > 0 && start < splicer->len; start++)
		if (splicer->info[start].used)
			copy_function(splicer, start, *spliced);
	return len;
}

int filter_splice(const struct filter *filter, int ranges_fd, const struct bpf_insn *program,
		  size_t len, struct bpf_insn **spliced)
{
	struct splicer splicer = { .program = program,
				   .info = calloc(len + 1, sizeof(struct insn_info)),
				   .len = (int)len };
	int result;

	*spliced = NULL;
	result = splicer.info ? splice_into(&splicer, filter, ranges_fd, spliced) : -ENOMEM;
	free(splicer.info);
	return result;
}
