// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * Works out what a classic program does with a frame of each family: which tests are settled by
 * the EtherType, where each load points, and what can still be reached. Jumps only go forward.
 */
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "simplify.h"

/* A register holds a 32-bit constant, or one of these. */
enum {
	UNKNOWN = -1,
	IP_HEADER_LEN = -2,
	OTHER_TYPE = -3, /* an EtherType that is not IP's */
	/* Less n: fact n's offset, to which libpcap has added the start of a tunnel's inner frame.
	 */
	MOVED_FACT = -4,
};

/* What the verifier walks for a load that calls load_any(), and for each halving of a search. */
#define FAR_LOAD_WEIGHT	    40
#define HALVING_WEIGHT	    7
#define WIDE_HALVING_WEIGHT 24

enum { A = SCRATCH_WORDS, X, REGISTERS };

/* What holds on every path to a step. */
struct knowledge {
	int64_t registers[REGISTERS];
	uint32_t loaded_up_to[IN_TRANSPORT + 1];
	uint32_t written; /* a bit for each word of scratch memory */
	enum family family;
};

static bool is_fact_offset(int64_t offset)
{
	return offset >= FACTS_OFFSET && offset < FACTS_OFFSET + 4 * FACT_COUNT;
}

static void locate_ethertype(struct step *step, enum family family)
{
	if (family == FAMILY_OTHER) {
		step->code = BPF_LD | BPF_ABS;
		step->place = IN_FACTS;
		step->k = FACT_ETHERTYPE;
	} else {
		step->code = BPF_LD | BPF_IMM;
		step->k = family == FAMILY_IPV4 ? TYPE_IPV4 : TYPE_IPV6;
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

static void locate_load(struct step *step, struct knowledge *known)
{
	uint64_t size = LOAD_SIZE(step->code), offset = step->k;
	int64_t index = BPF_MODE(step->code) == BPF_IND ? known->registers[X] : 0;

	if (index <= MOVED_FACT)
		index = FACTS_OFFSET + 4 * (MOVED_FACT - index);
	step->place = ANYWHERE;
	if (index == IP_HEADER_LEN && offset >= ETHER_LEN &&
	    offset + size <= ETHER_LEN + sizeof((struct filter_view){ 0 }.transport)) {
		step->place = IN_TRANSPORT;
		step->k -= ETHER_LEN;
	} else if (index >= 0) {
		offset += index;
		step->code = BPF_LD | BPF_ABS | BPF_SIZE(step->code);
		step->k = MIN(offset, UINT32_MAX);
		if (offset == ETHER_ADDRS_LEN && size == 2) {
			locate_ethertype(step, known->family);
			return;
		}
		if (is_in_headers(offset, size, known->family))
			step->place = IN_HEADERS;
		if (is_fact_offset((int64_t)offset)) {
			step->place = IN_FACTS;
			step->k = (offset - FACTS_OFFSET) / 4;
		}
	}
	if (step->place <= IN_TRANSPORT) {
		uint32_t *loaded = &known->loaded_up_to[step->place];

		step->in_bounds = step->k + size <= *loaded;
		*loaded = MAX(*loaded, step->k + size);
	}
}

static int64_t loaded_value(const struct step *step, const struct knowledge *known)
{
	if (BPF_MODE(step->code) == BPF_IMM)
		return step->k;
	if (BPF_MODE(step->code) == BPF_MEM)
		return known->registers[step->k];
	if (step->place == IN_FACTS && step->k == FACT_ETHERTYPE)
		return OTHER_TYPE;
	if (BPF_MODE(step->code) == BPF_MSH && step->k == ETHER_LEN && known->family == FAMILY_IPV4)
		return IP_HEADER_LEN;
	return UNKNOWN;
}

static void settle_test(struct step *step, const struct knowledge *known)
{
	int64_t left = known->registers[A];
	int64_t right = BPF_SRC(step->code) == BPF_X ? known->registers[X] : step->k;

	if (left == OTHER_TYPE && BPF_OP(step->code) == BPF_JEQ &&
	    (right == TYPE_IPV4 || right == TYPE_IPV6))
		step->next[true] = step->next[false];
	if (!step->range_count && left >= 0 && right >= 0)
		step->next[0] = step->next[1] = step->next[test_holds(step->code, left, right)];
	if (step->next[0] == step->next[1])
		step->code = BPF_JMP | BPF_JA;
}

static void follow(struct step *step, struct knowledge *known)
{
	int64_t *registers = known->registers;

	if (LOADS_MEMORY(step->code))
		locate_load(step, known);
	switch (BPF_CLASS(step->code)) {
	case BPF_LD:
		registers[A] = loaded_value(step, known);
		break;
	case BPF_LDX:
		if (loaded_value(step, known) == IP_HEADER_LEN)
			step->in_bounds = known->loaded_up_to[IN_HEADERS] > ETHER_LEN;
		if (loaded_value(step, known) == IP_HEADER_LEN && registers[X] == IP_HEADER_LEN)
			step->code = BPF_JMP | BPF_JA;
		else
			registers[X] = loaded_value(step, known);
		break;
	case BPF_ST:
	case BPF_STX:
		registers[step->k] = registers[BPF_CLASS(step->code) == BPF_ST ? A : X];
		known->written |= 1U << step->k % SCRATCH_WORDS;
		break;
	case BPF_ALU:
		if (step->code == (BPF_ALU | BPF_ADD | BPF_X) && is_fact_offset(registers[A]))
			registers[A] = MOVED_FACT - (registers[A] - FACTS_OFFSET) / 4;
		else
			registers[A] = UNKNOWN;
		break;
	case BPF_MISC:
		registers[A] = registers[X] = registers[BPF_MISCOP(step->code) == BPF_TAX ? A : X];
		break;
	case BPF_JMP:
		settle_test(step, known);
		break;
	}
}

static void pass_on(const struct knowledge *known, struct step *step, struct knowledge *there)
{
	if (!step->reachable)
		*there = *known;
	step->reachable = true;
	there->written &= known->written;
	for (int i = 0; i < REGISTERS; i++)
		if (there->registers[i] != known->registers[i])
			there->registers[i] = UNKNOWN;
	for (size_t i = 0; i < ARRAY_SIZE(there->loaded_up_to); i++)
		there->loaded_up_to[i] = MIN(there->loaded_up_to[i], known->loaded_up_to[i]);
}

/* Passes over a jump, or a constant that is overwritten at once, whose own next is final. */
static uint32_t first_useful(const struct step *steps, uint32_t at)
{
	const struct step *step = &steps[at];
	unsigned int next_class;

	if (step->code != (BPF_LD | BPF_IMM))
		return step->code == (BPF_JMP | BPF_JA) ? step->next[0] : at;
	next_class = BPF_CLASS(steps[step->next[0]].code);
	return next_class == BPF_LD || next_class == BPF_RET ? step->next[0] : at;
}

/* Returns the first step, and leaves none marked as reachable. */
static uint32_t shorten_jumps(struct step *steps, uint32_t len)
{
	for (struct step *step = steps + len; step-- > steps;) {
		if (step->reachable && BPF_CLASS(step->code) != BPF_RET)
			for (int outcome = false; outcome <= true; outcome++)
				step->next[outcome] = first_useful(steps, step->next[outcome]);
		step->reachable = false;
	}
	return first_useful(steps, 0);
}

static unsigned int needs_of(const struct step *step)
{
	if (!LOADS_MEMORY(step->code))
		return 0;
	if (step->place == IN_HEADERS)
		return step->k < ETHER_ADDRS_LEN ? NEEDS_LINK : 0;
	if (step->place == IN_FACTS)
		return 1U << step->k;
	return step->place == IN_TRANSPORT ? NEEDS_TRANSPORT : NEEDS_ANY_BYTE;
}

static uint32_t weight_of(const struct step *step)
{
	if (step->code == SEARCH_RANGES)
		return HALVING_WEIGHT * (33 - __builtin_clz(step->range_count));
	if (step->code == SEARCH_WIDE_RANGES)
		return WIDE_HALVING_WEIGHT * (34 - __builtin_clz(step->range_count));
	return needs_of(step) == NEEDS_ANY_BYTE ? FAR_LOAD_WEIGHT : 1;
}

/* As in "not geneve and tcp", where libpcap looks for an inner frame that it has not found. */
static uint32_t unset_scratch_of(const struct step *step, const struct knowledge *known)
{
	if (step->code != (BPF_LD | BPF_MEM) && step->code != (BPF_LDX | BPF_MEM))
		return 0;
	return 1U << step->k & ~known->written;
}

/* Turns a copy of the code into the family's version. known has room for each step. */
static void specialize(struct filter *filter, enum family family, uint32_t len,
		       struct knowledge *known)
{
	uint32_t start = family * len;
	struct step *steps = filter->code.steps + start;

	known[0] = (struct knowledge){ .loaded_up_to[IN_HEADERS] = ETHER_LEN, .family = family };
	for (int i = 0; i < REGISTERS; i++)
		known[0].registers[i] = UNKNOWN;
	steps[0].reachable = true;
	for (uint32_t at = 0; at < len; at++) {
		if (!steps[at].reachable || BPF_CLASS(steps[at].code) == BPF_RET)
			continue;
		filter->unset_scratch |= unset_scratch_of(&steps[at], &known[at]);
		follow(&steps[at], &known[at]);
		for (int outcome = false; outcome <= true; outcome++)
			pass_on(&known[at], &steps[steps[at].next[outcome]],
				&known[steps[at].next[outcome]]);
	}
	filter->first[family] = start + shorten_jumps(steps, len);
	for (uint32_t at = 0; at < len; at++) {
		steps[at].next[false] += start;
		steps[at].next[true] += start;
	}
}

bool filter_use_families(struct filter *filter, uint32_t families)
{
	struct step *steps = filter->code.steps;
	bool can_match = false;

	filter->families = families;
	filter->needs = filter->inner_needs;
	filter->far_loads = filter->weight = 0;
	for (uint32_t at = 0; at < filter->code.len; at++)
		steps[at].reachable = false;
	for (int family = 0; family < FAMILY_COUNT; family++)
		steps[filter->first[family]].reachable = families & 1U << family;
	for (const struct step *step = steps; step < steps + filter->code.len; step++) {
		if (!step->reachable)
			continue;
		filter->needs |= needs_of(step);
		filter->far_loads += needs_of(step) == NEEDS_ANY_BYTE;
		filter->weight += weight_of(step);
		if (BPF_CLASS(step->code) == BPF_RET)
			can_match |= step->k != 0;
		else
			steps[step->next[0]].reachable = steps[step->next[1]].reachable = true;
	}
	return can_match;
}

/* Sets the filter's code to the versions of the given code, which stays the caller's. */
static int make_versions(struct filter *filter, struct code code)
{
	struct knowledge *known = calloc(code.len, sizeof(*known));

	filter->code.len = FAMILY_COUNT * code.len;
	filter->code.steps = known ? calloc(filter->code.len, sizeof(*code.steps)) : NULL;
	for (size_t family = 0; filter->code.steps && family < FAMILY_COUNT; family++) {
		memcpy(filter->code.steps + family * code.len, code.steps,
		       code.len * sizeof(*code.steps));
		specialize(filter, family, code.len, known);
	}
	free(known);
	if (!filter->code.steps)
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

	free(general.steps);
	return err;
}

int filter_families_of(const struct code *code)
{
	struct filter filter = { 0 };
	int err = make_versions(&filter, *code);

	free(filter.code.steps);
	return err ?: (int)filter.can_match;
}
