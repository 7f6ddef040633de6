// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * Turns a filter's steps into an eBPF function of (struct filter_view *, IP header) that returns a
 * negative number for no match. It does what libpcap's interpreter does, to the last corner.
 */
#include <errno.h>
#include <linux/bpf.h>
#include <stdlib.h>

#include "filter.h"

/*
 * A load past the end, or a division by zero, rejects the packet. Rather than jump, it makes FAULT
 * negative: the verifier gives up at 8,192 open branches.
 */
enum { A = BPF_REG_0, TEMP = BPF_REG_1, FAULT = BPF_REG_6, X, IP, VIEW, STACK };

#define IN_VIEW(field) ((int)offsetof(struct filter_view, field))
#define SCRATCH(word)  (-4 * (int)((word) + 1))

struct emitter {
	struct bpf_insn *insns; /* NULL in the first pass, which finds the addresses */
	int len;
	int *addresses; /* of each step */
	int load_any;	/* the address of that function of bpf/match.h */
	bool too_far;
};

static void emit(struct emitter *out, int code, int to, int from, int offset, uint32_t immediate)
{
	if (out->insns)
		out->insns[out->len] = (struct bpf_insn){ code, to, from, offset, (int)immediate };
	out->len++;
}

static void emit_move(struct emitter *out, int to, int from)
{
	emit(out, BPF_ALU64 | BPF_MOV | BPF_X, to, from, 0, 0);
}

static void emit_alu(struct emitter *out, int operation, int to, uint32_t constant)
{
	emit(out, BPF_ALU | operation | BPF_K, to, 0, 0, constant);
}

static void emit_read(struct emitter *out, int size, int to, int base, int offset)
{
	emit(out, BPF_LDX | BPF_MEM | size, to, base, offset, 0);
}

static void emit_jump(struct emitter *out, int code, uint32_t constant, uint32_t step)
{
	int offset = out->addresses[step] - out->len - 1;

	out->too_far |= offset > INT16_MAX;
	emit(out, code, A, BPF_SRC(code) == BPF_X ? X : 0, offset, constant);
}

static void emit_fault_if_below(struct emitter *out, uint32_t bound)
{
	emit(out, BPF_ALU64 | BPF_SUB | BPF_K, TEMP, 0, 0, bound);
	emit(out, BPF_ALU64 | BPF_OR | BPF_X, FAULT, TEMP, 0, 0);
}

static void emit_bounds_check(struct emitter *out, const struct step *step, uint32_t end)
{
	if (step->in_bounds)
		return;
	if (step->place == IN_TRANSPORT)
		emit_read(out, BPF_DW, TEMP, VIEW, IN_VIEW(transport_len));
	else
		emit_read(out, BPF_W, TEMP, VIEW, IN_VIEW(length));
	emit_fault_if_below(out, end);
}

static void emit_near_read(struct emitter *out, enum place place, int size, int to, int offset)
{
	if (place == IN_TRANSPORT)
		emit_read(out, size, to, VIEW, IN_VIEW(transport) + offset);
	else if (offset >= ETHER_LEN)
		emit_read(out, size, to, IP, offset - ETHER_LEN);
	else if (offset >= ETHER_ADDRS_LEN)
		emit_alu(out, BPF_MOV, to,
			 offset == ETHER_ADDRS_LEN ? 8 : 0); /* IPv4's EtherType */
	else
		emit_read(out, size, to, VIEW, IN_VIEW(link) + offset);
}

/* The bytes may be on the stack, where the verifier wants loads aligned. */
static void emit_near_load(struct emitter *out, const struct step *step)
{
	int size = LOAD_SIZE(step->code), offset = (int)step->k;
	bool in_link = step->place == IN_HEADERS && offset < ETHER_LEN;
	int in_header = step->place == IN_HEADERS && !in_link ? offset - ETHER_LEN : offset;

	emit_bounds_check(out, step, offset + size);
	if (size > 1 && in_header % size == 0 && !(in_link && offset >= ETHER_ADDRS_LEN)) {
		emit_near_read(out, step->place, BPF_SIZE(step->code), A, offset);
		emit(out, BPF_ALU | BPF_END | BPF_TO_BE, A, 0, 0, 8 * size);
		return;
	}
	emit_near_read(out, step->place, BPF_B, A, offset);
	for (int i = 1; i < size; i++) {
		emit_near_read(out, step->place, BPF_B, TEMP, offset + i);
		emit_alu(out, BPF_LSH, A, 8);
		emit(out, BPF_ALU | BPF_OR | BPF_X, A, TEMP, 0, 0);
	}
}

static void emit_far_load(struct emitter *out, const struct step *step)
{
	emit_move(out, BPF_REG_1, VIEW);
	emit_alu(out, BPF_MOV, BPF_REG_2, step->k);
	if (BPF_MODE(step->code) == BPF_IND)
		emit(out, BPF_ALU64 | BPF_ADD | BPF_X, BPF_REG_2, X, 0, 0);
	emit_alu(out, BPF_MOV, BPF_REG_3, LOAD_SIZE(step->code));
	emit(out, BPF_JMP | BPF_CALL, 0, BPF_PSEUDO_CALL, 0, out->load_any - out->len - 1);
	emit(out, BPF_JMP | BPF_JSGE | BPF_K, A, 0, 1, 0);
	emit(out, BPF_JMP | BPF_EXIT, 0, 0, 0, 0);
}

static void emit_load(struct emitter *out, const struct step *step, int to)
{
	if (BPF_MODE(step->code) == BPF_IMM) {
		emit_alu(out, BPF_MOV, to, step->k);
	} else if (BPF_MODE(step->code) == BPF_MEM) {
		emit_read(out, BPF_W, to, STACK, SCRATCH(step->k));
	} else if (BPF_MODE(step->code) == BPF_LEN) {
		emit_read(out, BPF_W, to, VIEW, IN_VIEW(length));
	} else if (BPF_MODE(step->code) == BPF_MSH) {
		emit_bounds_check(out, step, ETHER_LEN + 1);
		emit_read(out, BPF_B, to, IP, 0);
		emit_alu(out, BPF_AND, to, 0xf);
		emit_alu(out, BPF_LSH, to, 2);
	} else if (step->place == IN_FACTS) {
		emit_read(out, BPF_W, to, VIEW, IN_VIEW(facts) + 4 * (int)step->k);
	} else if (step->place == ANYWHERE) {
		emit_far_load(out, step);
	} else {
		emit_near_load(out, step);
	}
}

static void emit_arithmetic(struct emitter *out, const struct step *step)
{
	int operation = BPF_OP(step->code);
	bool shift = operation == BPF_LSH || operation == BPF_RSH;

	if (BPF_SRC(step->code) == BPF_K) {
		emit_alu(out, operation, A, operation == BPF_NEG ? 0 : step->k);
		return;
	}
	if (operation == BPF_DIV || operation == BPF_MOD) {
		emit_move(out, TEMP, X);
		emit_fault_if_below(out, 1);
	}
	emit(out, step->code, A, X, 0, 0);
	/* eBPF takes the distance modulo 32. */
	if (shift) {
		emit(out, BPF_JMP32 | BPF_JLT | BPF_K, X, 0, 1, 32);
		emit_alu(out, BPF_MOV, A, 0);
	}
}

/* following is the step that is emitted next. */
static void emit_step(struct emitter *out, const struct step *step, uint32_t following)
{
	switch (BPF_CLASS(step->code)) {
	case BPF_LD:
	case BPF_LDX:
		emit_load(out, step, BPF_CLASS(step->code) == BPF_LD ? A : X);
		break;
	case BPF_ST:
	case BPF_STX:
		emit(out, BPF_STX | BPF_MEM | BPF_W, STACK, BPF_CLASS(step->code) == BPF_ST ? A : X,
		     SCRATCH(step->k), 0);
		break;
	case BPF_ALU:
		emit_arithmetic(out, step);
		break;
	case BPF_MISC:
		if (BPF_MISCOP(step->code) == BPF_TAX)
			emit_move(out, X, A);
		else
			emit_move(out, A, X);
		break;
	case BPF_JMP:
		emit_jump(out, BPF_JMP32 | BPF_OP(step->code) | BPF_SRC(step->code),
			  BPF_SRC(step->code) == BPF_K ? step->k : 0, step->next[true]);
		break;
	default:
		if (step->k)
			emit_move(out, A, FAULT);
		else
			emit(out, BPF_ALU64 | BPF_MOV | BPF_K, A, 0, 0, -1);
		emit(out, BPF_JMP | BPF_EXIT, 0, 0, 0, 0);
		return;
	}
	if (step->next[false] != following)
		emit_jump(out, BPF_JMP | BPF_JA, 0, step->next[false]);
}

static void emit_filter(struct emitter *out, const struct filter *filter)
{
	emit_move(out, VIEW, BPF_REG_1);
	emit_move(out, IP, BPF_REG_2);
	emit_alu(out, BPF_MOV, FAULT, 0);
	for (uint32_t at = filter->first, following; at < filter->len; at = following) {
		following = at + 1;
		while (following < filter->len && !filter->steps[following].reachable)
			following++;
		out->addresses[at] = out->len;
		emit_step(out, &filter->steps[at], following);
	}
}

/* The function that the code from start on calls first. */
static int first_callee(const struct bpf_insn *program, int start)
{
	while (program[start].code != (BPF_JMP | BPF_CALL) ||
	       program[start].src_reg != BPF_PSEUDO_CALL)
		start++;
	return start + 1 + program[start].imm;
}

int filter_splice(const struct filter *filter, const struct bpf_insn *program, size_t len,
		  struct bpf_insn **spliced)
{
	int stub = first_callee(program, 0), load_any = first_callee(program, stub);
	/* The verifier refuses a function that is never called. */
	int load_any_len = filter->needs & NEEDS_ANY_BYTE ? (int)len - load_any : 0;
	struct emitter out = { .len = stub, .addresses = calloc(filter->len, sizeof(int)) };

	if (out.addresses) {
		emit_filter(&out, filter);
		out.insns = calloc(out.len + load_any_len, sizeof(*out.insns));
	}
	if (out.insns) {
		out.load_any = out.len;
		out.len = stub;
		memcpy(out.insns, program, stub * sizeof(*program));
		emit_filter(&out, filter);
		memcpy(out.insns + out.len, program + load_any, load_any_len * sizeof(*program));
	}
	free(out.addresses);
	*spliced = out.insns;
	return !out.insns ? -ENOMEM : out.too_far ? -E2BIG : out.len + load_any_len;
}
