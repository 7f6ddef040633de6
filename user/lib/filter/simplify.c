// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * Works out what a classic program does with a frame of each family: which tests are settled by
 * the EtherType, where each load points, and what can still be reached. Jumps only go forward.
 */
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "compile.h"

/* A register holds a 32-bit constant, or one of these. */
enum {
	UNKNOWN = -1,
	IP_HEADER_LEN = -2,
	OTHER_TYPE = -3, /* an EtherType that is not IP's */
	/* Less n: metadata field n's offset, to which libpcap has added the start of a tunnel's
	 * inner frame.
	 */
	MOVED_FIELD = -4,
};

/* What the verifier walks for a load that calls load_any(), and for each halving of a search. */
#define FAR_LOAD_WEIGHT	    40
#define HALVING_WEIGHT	    7
#define WIDE_HALVING_WEIGHT 24

enum { A = SCRATCH_WORDS, X, REGISTERS };

/* What holds on every path to an instruction. */
struct knowledge {
	int64_t registers[REGISTERS];
	uint32_t loaded_up_to[IN_TRANSPORT + 1];
	uint32_t written; /* a bit for each word of scratch memory */
	enum family family;
};

static bool is_field_offset(int64_t offset)
{
	return offset >= METADATA_OFFSET && offset < METADATA_OFFSET + 4 * META_COUNT;
}

static void locate_ethertype(struct instruction *insn, enum family family)
{
	if (family == FAMILY_OTHER) {
		insn->code = BPF_LD | BPF_ABS;
		insn->area = IN_METADATA;
		insn->k = META_ETHERTYPE;
	} else {
		insn->code = BPF_LD | BPF_IMM;
		insn->k = family == FAMILY_IPV4 ? TYPE_IPV4 : TYPE_IPV6;
	}
}

static bool is_in_headers(uint64_t offset, uint64_t size, enum family family)
{
	if (family == FAMILY_IPV4)
		return offset + size <= ETHER_LEN + IPV4_MIN_LEN;
	/* Only load_any() puts pieces of another EtherType together with their neighbours. */
	return offset + size <=
	       (offset < ETHER_LEN ? ETHER_ADDRS_LEN : ETHER_LEN + FILTER_START_LEN);
}

static void locate_load(struct instruction *insn, struct knowledge *known)
{
	uint64_t size = LOAD_SIZE(insn->code), offset = insn->k;
	int64_t index = BPF_MODE(insn->code) == BPF_IND ? known->registers[X] : 0;

	if (index <= MOVED_FIELD)
		index = METADATA_OFFSET + 4 * (MOVED_FIELD - index);
	insn->area = ANYWHERE;
	if (index == IP_HEADER_LEN && offset >= ETHER_LEN &&
	    offset + size <= ETHER_LEN + sizeof((struct filter_view){ 0 }.transport)) {
		insn->area = IN_TRANSPORT;
		insn->k -= ETHER_LEN;
	} else if (index >= 0) {
		offset += index;
		insn->code = BPF_LD | BPF_ABS | BPF_SIZE(insn->code);
		insn->k = MIN(offset, UINT32_MAX);
		if (offset == ETHER_ADDRS_LEN && size == 2) {
			locate_ethertype(insn, known->family);
			return;
		}
		if (is_in_headers(offset, size, known->family))
			insn->area = IN_HEADERS;
		if (is_field_offset((int64_t)offset)) {
			insn->area = IN_METADATA;
			insn->k = (offset - METADATA_OFFSET) / 4;
		}
	}
	if (insn->area <= IN_TRANSPORT) {
		uint32_t *loaded = &known->loaded_up_to[insn->area];

		insn->in_bounds = insn->k + size <= *loaded;
		*loaded = MAX(*loaded, insn->k + size);
	}
}

static int64_t loaded_value(const struct instruction *insn, const struct knowledge *known)
{
	if (BPF_MODE(insn->code) == BPF_IMM)
		return insn->k;
	if (BPF_MODE(insn->code) == BPF_MEM)
		return known->registers[insn->k];
	if (insn->area == IN_METADATA && insn->k == META_ETHERTYPE)
		return OTHER_TYPE;
	if (BPF_MODE(insn->code) == BPF_MSH && insn->k == ETHER_LEN && known->family == FAMILY_IPV4)
		return IP_HEADER_LEN;
	return UNKNOWN;
}

static void settle_test(struct instruction *insn, const struct knowledge *known)
{
	int64_t left = known->registers[A];
	int64_t right = BPF_SRC(insn->code) == BPF_X ? known->registers[X] : insn->k;

	if (left == OTHER_TYPE && BPF_OP(insn->code) == BPF_JEQ &&
	    (right == TYPE_IPV4 || right == TYPE_IPV6))
		insn->next[true] = insn->next[false];
	if (!insn->range_count && left >= 0 && right >= 0)
		insn->next[0] = insn->next[1] = insn->next[test_holds(insn->code, left, right)];
	if (insn->next[0] == insn->next[1])
		insn->code = BPF_JMP | BPF_JA;
}

static void follow(struct instruction *insn, struct knowledge *known)
{
	int64_t *registers = known->registers;

	if (LOADS_MEMORY(insn->code))
		locate_load(insn, known);
	switch (BPF_CLASS(insn->code)) {
	case BPF_LD:
		registers[A] = loaded_value(insn, known);
		break;
	case BPF_LDX:
		if (loaded_value(insn, known) == IP_HEADER_LEN)
			insn->in_bounds = known->loaded_up_to[IN_HEADERS] > ETHER_LEN;
		if (loaded_value(insn, known) == IP_HEADER_LEN && registers[X] == IP_HEADER_LEN)
			insn->code = BPF_JMP | BPF_JA;
		else
			registers[X] = loaded_value(insn, known);
		break;
	case BPF_ST:
	case BPF_STX:
		registers[insn->k] = registers[BPF_CLASS(insn->code) == BPF_ST ? A : X];
		known->written |= 1U << insn->k % SCRATCH_WORDS;
		break;
	case BPF_ALU:
		if (insn->code == (BPF_ALU | BPF_ADD | BPF_X) && is_field_offset(registers[A]))
			registers[A] = MOVED_FIELD - (registers[A] - METADATA_OFFSET) / 4;
		else
			registers[A] = UNKNOWN;
		break;
	case BPF_MISC:
		registers[A] = registers[X] = registers[BPF_MISCOP(insn->code) == BPF_TAX ? A : X];
		break;
	case BPF_JMP:
		settle_test(insn, known);
		break;
	}
}

static void pass_on(const struct knowledge *known, struct instruction *insn,
		    struct knowledge *there)
{
	if (!insn->reachable)
		*there = *known;
	insn->reachable = true;
	there->written &= known->written;
	for (int i = 0; i < REGISTERS; i++)
		if (there->registers[i] != known->registers[i])
			there->registers[i] = UNKNOWN;
	for (size_t i = 0; i < ARRAY_SIZE(there->loaded_up_to); i++)
		there->loaded_up_to[i] = MIN(there->loaded_up_to[i], known->loaded_up_to[i]);
}

/* Passes over a jump, or a constant that is overwritten at once, whose own next is final. */
static uint32_t first_useful(const struct instruction *insns, uint32_t at)
{
	const struct instruction *insn = &insns[at];
	unsigned int next_class;

	if (insn->code != (BPF_LD | BPF_IMM))
		return insn->code == (BPF_JMP | BPF_JA) ? insn->next[0] : at;
	next_class = BPF_CLASS(insns[insn->next[0]].code);
	return next_class == BPF_LD || next_class == BPF_RET ? insn->next[0] : at;
}

/* Returns the first instruction, and leaves none marked as reachable. */
static uint32_t shorten_jumps(struct instruction *insns, uint32_t len)
{
	for (struct instruction *insn = insns + len; insn-- > insns;) {
		if (insn->reachable && BPF_CLASS(insn->code) != BPF_RET)
			for (int outcome = false; outcome <= true; outcome++)
				insn->next[outcome] = first_useful(insns, insn->next[outcome]);
		insn->reachable = false;
	}
	return first_useful(insns, 0);
}

static unsigned int needs_of(const struct instruction *insn)
{
	if (!LOADS_MEMORY(insn->code))
		return 0;
	if (insn->area == IN_HEADERS)
		return insn->k < ETHER_ADDRS_LEN ? NEEDS_LINK : 0;
	if (insn->area == IN_METADATA)
		return 1U << insn->k;
	return insn->area == IN_TRANSPORT ? NEEDS_TRANSPORT : NEEDS_ANY_BYTE;
}

static uint32_t weight_of(const struct instruction *insn)
{
	if (insn->code == SEARCH_RANGES)
		return HALVING_WEIGHT * (33 - __builtin_clz(insn->range_count));
	if (insn->code == SEARCH_WIDE_RANGES)
		return WIDE_HALVING_WEIGHT * (34 - __builtin_clz(insn->range_count));
	return needs_of(insn) == NEEDS_ANY_BYTE ? FAR_LOAD_WEIGHT : 1;
}

/* As in "not geneve and tcp", where libpcap looks for an inner frame that it has not found. */
static uint32_t unset_scratch_of(const struct instruction *insn, const struct knowledge *known)
{
	if (insn->code != (BPF_LD | BPF_MEM) && insn->code != (BPF_LDX | BPF_MEM))
		return 0;
	return 1U << insn->k & ~known->written;
}

/* Turns a copy of the code into the family's version. known has room for each instruction. */
static void specialize(struct filter *filter, enum family family, uint32_t len,
		       struct knowledge *known)
{
	uint32_t start = family * len;
	struct instruction *insns = filter->code.insns + start;

	known[0] = (struct knowledge){ .loaded_up_to[IN_HEADERS] = ETHER_LEN, .family = family };
	for (int i = 0; i < REGISTERS; i++)
		known[0].registers[i] = UNKNOWN;
	insns[0].reachable = true;
	for (uint32_t at = 0; at < len; at++) {
		if (!insns[at].reachable || BPF_CLASS(insns[at].code) == BPF_RET)
			continue;
		filter->unset_scratch |= unset_scratch_of(&insns[at], &known[at]);
		follow(&insns[at], &known[at]);
		for (int outcome = false; outcome <= true; outcome++)
			pass_on(&known[at], &insns[insns[at].next[outcome]],
				&known[insns[at].next[outcome]]);
	}
	filter->first[family] = start + shorten_jumps(insns, len);
	for (uint32_t at = 0; at < len; at++) {
		insns[at].next[false] += start;
		insns[at].next[true] += start;
	}
}

bool filter_use_families(struct filter *filter, uint32_t families)
{
	struct instruction *insns = filter->code.insns;
	bool can_match = false;

	filter->families = families;
	filter->needs = filter->inner_needs;
	filter->far_loads = filter->weight = 0;
	for (uint32_t at = 0; at < filter->code.len; at++)
		insns[at].reachable = false;
	for (int family = 0; family < FAMILY_COUNT; family++)
		insns[filter->first[family]].reachable = families & 1U << family;
	for (const struct instruction *insn = insns; insn < insns + filter->code.len; insn++) {
		if (!insn->reachable)
			continue;
		filter->needs |= needs_of(insn);
		filter->far_loads += needs_of(insn) == NEEDS_ANY_BYTE;
		filter->weight += weight_of(insn);
		if (BPF_CLASS(insn->code) == BPF_RET)
			can_match |= insn->k != 0;
		else
			insns[insn->next[0]].reachable = insns[insn->next[1]].reachable = true;
	}
	return can_match;
}

/* Sets the filter's code to the versions of the given code, which stays the caller's. */
static int make_versions(struct filter *filter, struct code code)
{
	struct knowledge *known = calloc(code.len, sizeof(*known));

	filter->code.len = FAMILY_COUNT * code.len;
	filter->code.insns = known ? calloc(filter->code.len, sizeof(*code.insns)) : NULL;
	for (size_t family = 0; filter->code.insns && family < FAMILY_COUNT; family++) {
		memcpy(filter->code.insns + family * code.len, code.insns,
		       code.len * sizeof(*code.insns));
		specialize(filter, family, code.len, known);
	}
	free(known);
	if (!filter->code.insns)
		return -ENOMEM;
	for (int family = 0; family < FAMILY_COUNT; family++)
		if (filter_use_families(filter, 1U << family))
			filter->can_match |= 1U << family;
	return 0;
}

int filter_simplify(struct filter *filter)
{
	struct code general = filter->code;
	int err = make_versions(filter, general);

	free(general.insns);
	return err;
}

int filter_families_of(const struct code *code)
{
	struct filter filter = { 0 };
	int err = make_versions(&filter, *code);

	free(filter.code.insns);
	return err ?: (int)filter.can_match;
}
