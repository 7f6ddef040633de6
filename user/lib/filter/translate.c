// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * Turns a filter's instructions into eBPF that does what libpcap's interpreter does, to the last
 * corner. Every filter becomes a function of (struct filter_view *, the packet's start, its family)
 * that returns a negative number for no match. A short one also becomes inline code, which reads
 * the linear bytes of an IP frame, and leaves any other frame to the function.
 */
#include <endian.h>
#include <errno.h>
#include <linux/bpf.h>
#include <stdlib.h>

#include "kernel.h"

/*
 * A load past the end, or a division by zero, rejects the packet. Rather than jump, it makes FAULT
 * negative: the verifier gives up at 8,192 open branches.
 */
enum { A = BPF_REG_0, TEMP = BPF_REG_1, FAULT = BPF_REG_6, X, IP, VIEW, STACK };
enum { RANGE = BPF_REG_2, BOUND, RANGE_WORD, ADDRESS_WORD };
enum { FAMILY = BPF_REG_3 };		      /* at the start */
enum { DATA = BPF_REG_2, DATA_END, CONTEXT }; /* of inline code, which has no FAULT, IP or VIEW */

#define INLINE_WEIGHT_MAX 600 /* so that inline code needs no relays */
#define INLINE_OFFSET_MAX 2048

/* A jump reaches 32,767 instructions, and the kernel may triple them to blind constants. */
#define RELAY_DISTANCE 8000

#define IN_VIEW(field)	  ((int)offsetof(struct filter_view, field))
#define IN_CONTEXT(field) ((int)offsetof(struct __sk_buff, field))
#define SCRATCH(word)	  (-4 * (int)((word) + 1))

struct target {
	int address;
	int relay;   /* the address of the latest jump that passes others on to this instruction */
	bool wanted; /* a jump to this instruction has been emitted */
};

struct emitter {
	struct bpf_insn *ebpf; /* NULL in the first pass, which finds the length */
	int len;
	uint32_t *waiting; /* for each jump whose offset is not yet set, the instruction plus one */
	struct target *targets; /* for each instruction */
	int relayed;		/* the address before which no jump is waiting */
	int load_any;		/* the address of that function of bpf/filter.h */
	int ranges_fd;
	bool is_inline;
	uint32_t matched, undecided; /* inline code's two targets after the last instruction */
};

static void emit(struct emitter *out, int code, int to, int from, int offset, uint32_t immediate)
{
	if (out->ebpf)
		out->ebpf[out->len] = (struct bpf_insn){ code, to, from, offset, (int)immediate };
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

static void emit_jump(struct emitter *out, int code, int left, int right, uint32_t constant,
		      uint32_t insn)
{
	out->targets[insn].wanted = true;
	if (out->waiting)
		out->waiting[out->len] = insn + 1;
	emit(out, code, left, right, 0, constant);
}

static void emit_goto(struct emitter *out, uint32_t insn)
{
	emit_jump(out, BPF_JMP | BPF_JA, 0, 0, 0, insn);
}

/* Points each waiting jump before end at its instruction, or at its relay if the instruction is
 * still to come. */
static void aim_jumps(struct emitter *out, int end)
{
	for (int at = out->relayed; out->ebpf && at < end; at++) {
		const struct target *target;

		if (!out->waiting[at])
			continue;
		target = &out->targets[out->waiting[at] - 1];
		out->ebpf[at].off = (int16_t)((target->address ?: target->relay) - at - 1);
	}
	out->relayed = end;
}

/* Passes on the jumps to the instructions from next on, which might otherwise be out of their
 * reach. */
static void emit_relays(struct emitter *out, uint32_t next, uint32_t insns)
{
	int start = out->len;

	for (uint32_t insn = next; insn < insns; insn++) {
		if (!out->targets[insn].wanted)
			continue;
		out->targets[insn].relay = out->len;
		emit_goto(out, insn);
	}
	aim_jumps(out, start);
}

static void emit_fault_if_below(struct emitter *out, uint32_t bound)
{
	emit(out, BPF_ALU64 | BPF_SUB | BPF_K, TEMP, 0, 0, bound);
	emit(out, BPF_ALU64 | BPF_OR | BPF_X, FAULT, TEMP, 0, 0);
}

static void emit_bounds_check(struct emitter *out, const struct instruction *insn, uint32_t end)
{
	if (insn->in_bounds)
		return;
	if (insn->area == IN_TRANSPORT)
		emit_read(out, BPF_DW, TEMP, VIEW, IN_VIEW(transport_len));
	else
		emit_read(out, BPF_W, TEMP, VIEW, IN_VIEW(length));
	emit_fault_if_below(out, end);
}

static void emit_near_read(struct emitter *out, enum load_area area, int size, int to, int offset)
{
	if (area == IN_TRANSPORT)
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
static void emit_near_load(struct emitter *out, const struct instruction *insn)
{
	int size = LOAD_SIZE(insn->code), offset = (int)insn->k;
	bool in_link = insn->area == IN_HEADERS && offset < ETHER_LEN;
	int in_header = insn->area == IN_HEADERS && !in_link ? offset - ETHER_LEN : offset;

	emit_bounds_check(out, insn, offset + size);
	if (size > 1 && in_header % size == 0 && !(in_link && offset >= ETHER_ADDRS_LEN)) {
		emit_near_read(out, insn->area, BPF_SIZE(insn->code), A, offset);
		emit(out, BPF_ALU | BPF_END | BPF_TO_BE, A, 0, 0, 8 * size);
		return;
	}
	emit_near_read(out, insn->area, BPF_B, A, offset);
	for (int i = 1; i < size; i++) {
		emit_near_read(out, insn->area, BPF_B, TEMP, offset + i);
		emit_alu(out, BPF_LSH, A, 8);
		emit(out, BPF_ALU | BPF_OR | BPF_X, A, TEMP, 0, 0);
	}
}

static void emit_far_load(struct emitter *out, const struct instruction *insn)
{
	emit_move(out, BPF_REG_1, VIEW);
	emit_alu(out, BPF_MOV, BPF_REG_2, insn->k);
	if (BPF_MODE(insn->code) == BPF_IND)
		emit(out, BPF_ALU64 | BPF_ADD | BPF_X, BPF_REG_2, X, 0, 0);
	emit_alu(out, BPF_MOV, BPF_REG_3, LOAD_SIZE(insn->code));
	emit(out, BPF_JMP | BPF_CALL, 0, BPF_PSEUDO_CALL, 0, out->load_any - out->len - 1);
	emit(out, BPF_JMP | BPF_JSGE | BPF_K, A, 0, 1, 0);
	emit(out, BPF_JMP | BPF_EXIT, 0, 0, 0, 0);
}

static void emit_linear_check(struct emitter *out, int base, uint32_t end)
{
	emit_move(out, A, base);
	emit(out, BPF_ALU64 | BPF_ADD, A, 0, 0, end);
	emit_jump(out, BPF_JMP | BPF_JGT | BPF_X, A, DATA_END, 0, out->undecided);
}

static void emit_inline_load(struct emitter *out, const struct instruction *insn)
{
	const int size = LOAD_SIZE(insn->code);
	const int offset = (int)insn->k + (insn->area == IN_TRANSPORT ? ETHER_LEN : 0);
	int base = DATA;

	if (BPF_MODE(insn->code) == BPF_IND) {
		if (insn->area != IN_TRANSPORT)
			emit_jump(out, BPF_JMP | BPF_JGT | BPF_K, X, 0, INLINE_OFFSET_MAX,
				  out->undecided);
		base = TEMP;
		emit_move(out, base, DATA);
		emit(out, BPF_ALU64 | BPF_ADD | BPF_X, base, X, 0, 0);
	}
	if (base != DATA || offset + size > ETHER_LEN + IPV4_MIN_LEN)
		emit_linear_check(out, base, offset + size);
	emit_read(out, BPF_SIZE(insn->code), A, base, offset);
	if (size > 1)
		emit(out, BPF_ALU | BPF_END | BPF_TO_BE, A, 0, 0, 8 * size);
}

static void emit_load(struct emitter *out, const struct instruction *insn, int to)
{
	if (BPF_MODE(insn->code) == BPF_IMM) {
		emit_alu(out, BPF_MOV, to, insn->k);
	} else if (BPF_MODE(insn->code) == BPF_MEM) {
		emit_read(out, BPF_W, to, STACK, SCRATCH(insn->k));
	} else if (BPF_MODE(insn->code) == BPF_LEN) {
		emit_read(out, BPF_W, to, out->is_inline ? CONTEXT : VIEW,
			  out->is_inline ? IN_CONTEXT(len) : IN_VIEW(length));
	} else if (BPF_MODE(insn->code) == BPF_MSH) {
		if (!out->is_inline)
			emit_bounds_check(out, insn, ETHER_LEN + 1);
		emit_read(out, BPF_B, to, out->is_inline ? DATA : IP,
			  out->is_inline ? ETHER_LEN : 0);
		emit_alu(out, BPF_AND, to, 0xf);
		emit_alu(out, BPF_LSH, to, 2);
	} else if (out->is_inline) {
		emit_inline_load(out, insn);
	} else if (insn->area == IN_METADATA) {
		emit_read(out, BPF_W, to, VIEW, IN_VIEW(metadata) + 4 * (int)insn->k);
	} else if (insn->area == ANYWHERE) {
		emit_far_load(out, insn);
	} else {
		emit_near_load(out, insn);
	}
}

static void emit_arithmetic(struct emitter *out, const struct instruction *insn)
{
	int operation = BPF_OP(insn->code);
	bool shift = operation == BPF_LSH || operation == BPF_RSH;

	if (BPF_SRC(insn->code) == BPF_K) {
		emit_alu(out, operation, A, operation == BPF_NEG ? 0 : insn->k);
		return;
	}
	if (operation == BPF_DIV || operation == BPF_MOD) {
		emit_move(out, TEMP, X);
		emit_fault_if_below(out, 1);
	}
	emit(out, insn->code, A, X, 0, 0);
	/* eBPF takes the distance modulo 32. */
	if (shift) {
		emit(out, BPF_JMP32 | BPF_JLT | BPF_K, X, 0, 1, 32);
		emit_alu(out, BPF_MOV, A, 0);
	}
}

/*
 * Makes TEMP negative if the address lies beyond one end of the wide range at base. It subtracts
 * word by word, and the sign of one difference is the borrow of the next.
 */
static void emit_beyond_wide_end(struct emitter *out, int base, bool last)
{
	int end = last ? offsetof(struct range, last) : offsetof(struct range, first);

	emit_alu(out, BPF_MOV, TEMP, 0);
	for (int word = WIDE_WORDS - 1; word >= 0; word--) {
		int address = word == WIDE_WORDS - 1 ? A : ADDRESS_WORD;

		if (address != A) {
			emit(out, BPF_ALU64 | BPF_ARSH | BPF_K, TEMP, 0, 0, 63);
			emit_read(out, BPF_W, address, STACK, SCRATCH(WIDE_SCRATCH + word));
		}
		emit_read(out, BPF_W, RANGE_WORD, base, word * (int)sizeof(struct range) + end);
		emit(out, BPF_ALU64 | BPF_ADD | BPF_X, TEMP, last ? RANGE_WORD : address, 0, 0);
		emit(out, BPF_ALU64 | BPF_SUB | BPF_X, TEMP, last ? address : RANGE_WORD, 0, 0);
	}
}

/*
 * Points RANGE at the one range that may hold the value. This binary search has no branches, so
 * that the verifier has one path to follow.
 */
static void emit_halvings(struct emitter *out, const struct instruction *insn)
{
	const bool wide = insn->code == SEARCH_WIDE_RANGES;
	const uint32_t size = sizeof(struct range) * (wide ? WIDE_WORDS : 1);

	emit(out, BPF_LD | BPF_IMM | BPF_DW, RANGE, BPF_PSEUDO_MAP_VALUE, 0, out->ranges_fd);
	emit(out, 0, 0, 0, 0, insn->k * sizeof(struct range));
	for (uint32_t count = insn->range_count; count > 1; count -= count / 2) {
		uint32_t half = count / 2 * size;

		/* Moves on by half if the last range of the lower half ends below the value. */
		emit_move(out, BOUND, RANGE);
		emit(out, BPF_ALU64 | BPF_ADD, BOUND, 0, 0, half - size);
		if (wide) {
			emit_beyond_wide_end(out, BOUND, true);
		} else {
			emit_read(out, BPF_W, TEMP, BOUND, offsetof(struct range, last));
			emit(out, BPF_ALU64 | BPF_SUB | BPF_X, TEMP, A, 0, 0);
		}
		emit(out, BPF_ALU64 | BPF_RSH | BPF_K, TEMP, 0, 0, 63);
		emit(out, BPF_ALU64 | BPF_MUL | BPF_K, TEMP, 0, 0, half);
		emit(out, BPF_ALU64 | BPF_ADD | BPF_X, RANGE, TEMP, 0, 0);
	}
}

static void emit_search(struct emitter *out, const struct instruction *insn)
{
	emit_halvings(out, insn);
	/* A is within the range if A - first <= last - first, without sign. */
	emit_read(out, BPF_W, BOUND, RANGE, offsetof(struct range, last));
	emit_read(out, BPF_W, RANGE, RANGE, offsetof(struct range, first));
	emit_move(out, TEMP, A);
	emit(out, BPF_ALU | BPF_SUB | BPF_X, TEMP, RANGE, 0, 0);
	emit(out, BPF_ALU | BPF_SUB | BPF_X, BOUND, RANGE, 0, 0);
	emit_jump(out, BPF_JMP32 | BPF_JLE | BPF_X, TEMP, BOUND, 0, insn->next[true]);
}

static void emit_wide_search(struct emitter *out, const struct instruction *insn)
{
	emit_halvings(out, insn);
	emit_beyond_wide_end(out, RANGE, true);
	emit_move(out, BOUND, TEMP);
	emit_beyond_wide_end(out, RANGE, false);
	emit(out, BPF_ALU64 | BPF_OR | BPF_X, TEMP, BOUND, 0, 0);
	emit_jump(out, BPF_JMP | BPF_JSGE | BPF_K, TEMP, 0, 0, insn->next[true]);
}

static void emit_test(struct emitter *out, const struct instruction *insn)
{
	int code = BPF_JMP32 | BPF_OP(insn->code) | BPF_SRC(insn->code);

	if (insn->code == SEARCH_RANGES)
		emit_search(out, insn);
	else if (insn->code == SEARCH_WIDE_RANGES)
		emit_wide_search(out, insn);
	else if (BPF_SRC(insn->code) == BPF_X)
		emit_jump(out, code, A, X, 0, insn->next[true]);
	else
		emit_jump(out, code, A, 0, insn->k, insn->next[true]);
}

/* following is the instruction that is emitted next. */
static void emit_insn(struct emitter *out, const struct instruction *insn, uint32_t following)
{
	switch (BPF_CLASS(insn->code)) {
	case BPF_LD:
	case BPF_LDX:
		emit_load(out, insn, BPF_CLASS(insn->code) == BPF_LD ? A : X);
		break;
	case BPF_ST:
	case BPF_STX:
		emit(out, BPF_STX | BPF_MEM | BPF_W, STACK, BPF_CLASS(insn->code) == BPF_ST ? A : X,
		     SCRATCH(insn->k), 0);
		break;
	case BPF_ALU:
		emit_arithmetic(out, insn);
		break;
	case BPF_MISC:
		if (BPF_MISCOP(insn->code) == BPF_TAX)
			emit_move(out, X, A);
		else
			emit_move(out, A, X);
		break;
	case BPF_JMP:
		emit_test(out, insn);
		break;
	default:
		if (insn->k && out->is_inline) {
			emit_goto(out, out->matched);
			return;
		}
		/* For inline code, -1 is TCX_NEXT, with which the whole hook ends. */
		if (insn->k)
			emit_move(out, A, FAULT);
		else
			emit(out, BPF_ALU64 | BPF_MOV | BPF_K, A, 0, 0, -1);
		emit(out, BPF_JMP | BPF_EXIT, 0, 0, 0, 0);
		return;
	}
	if (insn->next[false] != following)
		emit_goto(out, insn->next[false]);
}

static void emit_insns(struct emitter *out, const struct filter *filter, uint32_t first,
		       uint32_t end)
{
	const struct instruction *insns = filter->code.insns;

	for (uint32_t at = first, following; at < end; at = following) {
		bool relays_due = out->len - out->relayed > RELAY_DISTANCE;

		following = at + 1;
		while (following < end && !insns[following].reachable)
			following++;
		out->targets[at].address = out->len;
		emit_insn(out, &insns[at], relays_due ? end : following);
		if (relays_due)
			emit_relays(out, following, end);
	}
}

static void emit_function(struct emitter *out, const struct filter *filter)
{
	int lowest = __builtin_ctz(filter->families);

	emit_move(out, VIEW, BPF_REG_1);
	emit_move(out, IP, BPF_REG_2);
	emit_alu(out, BPF_MOV, FAULT, 0);
	for (int word = 0; word < BPF_MEMWORDS; word++)
		if (filter->unset_scratch & 1U << word)
			emit(out, BPF_STX | BPF_MEM | BPF_W, STACK, FAULT, SCRATCH(word), 0);
	for (int family = 0; family < FAMILY_COUNT; family++) {
		if (!(filter->families & 1U << family)) {
			/* All frames of a family without code match. */
			emit(out, BPF_JMP | BPF_JNE | BPF_K, FAMILY, 0, 2, family);
			emit_move(out, A, FAULT);
			emit(out, BPF_JMP | BPF_EXIT, 0, 0, 0, 0);
		} else if (family != lowest) {
			emit_jump(out, BPF_JMP | BPF_JEQ | BPF_K, FAMILY, 0, family,
				  filter->first[family]);
		}
	}
	emit_insns(out, filter, filter->first[lowest], filter->code.len);
}

/* The instructions of the versions for IP come before this one. */
static uint32_t end_of_ip_code(const struct filter *filter)
{
	return filter->code.len / FAMILY_COUNT * FAMILY_OTHER;
}

static bool can_be_inline(const struct instruction *insn)
{
	const int class = BPF_CLASS(insn->code), operation = BPF_OP(insn->code);

	if (LOADS_MEMORY(insn->code))
		return insn->area != IN_METADATA && insn->k <= INLINE_OFFSET_MAX;
	if (class == BPF_LD || class == BPF_LDX)
		return BPF_MODE(insn->code) != BPF_MEM;
	if (class == BPF_ALU)
		return BPF_SRC(insn->code) == BPF_K ||
		       (operation != BPF_DIV && operation != BPF_MOD);
	return class != BPF_ST && class != BPF_STX && !insn->range_count;
}

bool filter_can_be_inline(const struct filter *filter)
{
	if (filter->weight > INLINE_WEIGHT_MAX || (~filter->families & IPRING_FAMILY_IP))
		return false;
	for (uint32_t at = 0; at < end_of_ip_code(filter); at++)
		if (filter->code.insns[at].reachable && !can_be_inline(&filter->code.insns[at]))
			return false;
	return true;
}

static void emit_inline_verdict(struct emitter *out, uint32_t target, enum inline_verdict verdict,
				int resume)
{
	if (!out->targets[target].wanted)
		return;
	out->targets[target].address = out->len;
	emit(out, BPF_ALU64 | BPF_MOV | BPF_K, A, 0, 0, verdict);
	emit(out, BPF_JMP | BPF_JA, 0, 0, resume - out->len - 1, 0);
}

static void emit_inline(struct emitter *out, const struct filter *filter, int resume)
{
	emit_read(out, BPF_W, DATA, CONTEXT, IN_CONTEXT(data));
	emit_read(out, BPF_W, DATA_END, CONTEXT, IN_CONTEXT(data_end));
	emit_linear_check(out, DATA, ETHER_LEN + IPV4_MIN_LEN);
	emit_read(out, BPF_H, A, DATA, ETHER_ADDRS_LEN);
	emit_jump(out, BPF_JMP | BPF_JEQ | BPF_K, A, 0, htobe16(TYPE_IPV6),
		  filter->first[FAMILY_IPV6]);
	emit_jump(out, BPF_JMP | BPF_JNE | BPF_K, A, 0, htobe16(TYPE_IPV4), out->undecided);
	emit_insns(out, filter, filter->first[FAMILY_IPV4], end_of_ip_code(filter));
	emit_inline_verdict(out, out->matched, INLINE_MATCHED, resume);
	emit_inline_verdict(out, out->undecided, INLINE_UNDECIDED, resume);
}

int filter_translate(const struct filter *filter, const struct placement *placement,
		     struct bpf_insn *program)
{
	const uint32_t count = filter->code.len + 2;
	struct emitter out = { .ebpf = program,
			       .len = placement->address,
			       .relayed = placement->address,
			       .targets = calloc(count, sizeof(struct target)),
			       .load_any = placement->load_any,
			       .ranges_fd = placement->ranges_fd,
			       .is_inline = placement->resume,
			       .matched = count - 2,
			       .undecided = count - 1 };
	int end = -ENOMEM;

	if (program)
		out.waiting = calloc(placement->program_len, sizeof(*out.waiting));
	if (out.targets && (out.waiting || !program)) {
		if (out.is_inline)
			emit_inline(&out, filter, placement->resume);
		else
			emit_function(&out, filter);
		aim_jumps(&out, out.len);
		end = out.len;
	}
	free(out.waiting);
	free(out.targets);
	return end;
}
