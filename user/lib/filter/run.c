// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Runs a filter outside the kernel, for files and reassembled datagrams. */
#include <stdlib.h>

#include "bytes.h"
#include "run.h"

/* The packet as an untagged Ethernet frame. */
struct subject {
	const struct ipring_packet *packet;
	const uint8_t *frame;
	uint32_t captured, length;
};

/* A wrapper around anything but IP has not been stepped over, and is the start of the packet. */
static uint32_t wrapper_fact_of(const struct ipring_packet *packet, enum filter_fact fact)
{
	const uint8_t *header = packet->ip;
	uint32_t len = packet->frame_captured - packet->link_len, type = packet->ethertype;
	uint32_t at = (fact - FACT_MPLS_LABEL) * MPLS_LABEL_LEN;

	if (packet->wrapper_len) {
		header = packet->wrapper;
		len = packet->wrapper_len;
		type = packet->wrapper_type;
	}
	if (fact == FACT_PPPOE_SESSION) {
		if (type != TYPE_PPPOE || len < PPPOE_SESSION_AT + 2)
			return FACT_NO_WRAPPER;
		return load_be16(header + PPPOE_SESSION_AT);
	}
	if (!IS_MPLS_TYPE(type) || len < at + MPLS_LABEL_LEN)
		return FACT_NO_WRAPPER;
	for (uint32_t above = 0; above < at; above += MPLS_LABEL_LEN)
		if (load_be32(header + above) & MPLS_BOTTOM)
			return FACT_NO_WRAPPER;
	return load_be32(header + at) >> MPLS_LABEL_SHIFT;
}

static uint32_t fact_of(const struct ipring_packet *packet, enum filter_fact fact)
{
	unsigned int tag = fact - FACT_OUTER_VLAN;

	if (fact == FACT_DIRECTION)
		return packet->direction;
	if (fact == FACT_IFINDEX)
		return packet->iface->index;
	if (fact == FACT_ETHERTYPE)
		return packet->ethertype;
	if (NEEDS_WRAPPER & 1U << fact)
		return wrapper_fact_of(packet, fact);
	return packet->vlan_count > tag ? packet->vlan[tag] : FACT_NO_VLAN;
}

static uint64_t index_of(const struct step *step, uint32_t x)
{
	return (uint64_t)x + (step->place == IN_TRANSPORT ? ETHER_LEN : 0);
}

/* Returns false past the end of the frame. */
static always_inline bool load(const struct subject *subject, const struct step *step,
			       uint64_t index, uint32_t size, uint32_t *value)
{
	uint64_t offset = index + step->k;

	if (size == 4 && unlikely(step->place == IN_FACTS))
		*value = fact_of(subject->packet, step->k);
	else if (offset + size > subject->captured)
		return false;
	else if (size == 4)
		*value = load_be32(subject->frame + offset);
	else if (size == 2)
		*value = load_be16(subject->frame + offset);
	else
		*value = subject->frame[offset];
	return true;
}

/* Returns false for a division by zero. */
static bool calculate(unsigned int operation, uint32_t *value, uint32_t operand)
{
	if (!operand && (operation == BPF_DIV || operation == BPF_MOD))
		return false;
	switch (operation) {
	case BPF_ADD:
		*value += operand;
		break;
	case BPF_SUB:
		*value -= operand;
		break;
	case BPF_MUL:
		*value *= operand;
		break;
	case BPF_DIV:
		*value /= operand;
		break;
	case BPF_MOD:
		*value %= operand;
		break;
	case BPF_AND:
		*value &= operand;
		break;
	case BPF_OR:
		*value |= operand;
		break;
	case BPF_XOR:
		*value ^= operand;
		break;
	case BPF_LSH:
		*value = operand < 32 ? *value << operand : 0;
		break;
	case BPF_RSH:
		*value = operand < 32 ? *value >> operand : 0;
		break;
	default:
		*value = -*value;
	}
	return true;
}

static bool search(const struct range *range, uint32_t count, uint32_t value)
{
	for (; count > 1; count -= count / 2)
		if (range[count / 2].first <= value)
			range += count / 2;
	return range->first <= value && value <= range->last;
}

/* Negative, 0 or positive, as the address is below, within or above the range. */
static int compare_wide(const void *key, const void *member)
{
	const uint32_t *address = key;
	const struct range *range = member;
	unsigned __int128 value = 0, first = 0, last = 0;

	for (int word = 0; word < WIDE_WORDS; word++) {
		value = value << 32 | address[word];
		first = first << 32 | range[word].first;
		last = last << 32 | range[word].last;
	}
	return (value > last) - (value < first);
}

static bool search_wide(const struct range *ranges, uint32_t count, const uint32_t *scratch,
			uint32_t last_word)
{
	const uint32_t address[WIDE_WORDS] = { scratch[0], scratch[1], scratch[2], last_word };

	return bsearch(address, ranges, count, WIDE_WORDS * sizeof(*ranges), compare_wide);
}

static bool run(const struct filter *filter, const struct subject *subject)
{
	const struct step *steps = filter->code.steps, *step;
	uint32_t a = 0, x = 0, operand, scratch[SCRATCH_WORDS] = { 0 };

	step = steps + filter->first[family_of_type(subject->packet->ethertype)];
	for (bool sound = true; sound;) {
		switch (step->code) {
		case BPF_RET | BPF_K:
			return step->k;
		case BPF_LD | BPF_ABS: /* BPF_W is 0 */
			sound = load(subject, step, 0, 4, &a);
			break;
		case BPF_LD | BPF_ABS | BPF_H:
			sound = load(subject, step, 0, 2, &a);
			break;
		case BPF_LD | BPF_ABS | BPF_B:
			sound = load(subject, step, 0, 1, &a);
			break;
		case BPF_LD | BPF_IND:
		case BPF_LD | BPF_IND | BPF_H:
		case BPF_LD | BPF_IND | BPF_B:
			sound = load(subject, step, index_of(step, x), LOAD_SIZE(step->code), &a);
			break;
		case BPF_LDX | BPF_MSH | BPF_B:
			sound = load(subject, step, 0, 1, &x);
			x = (x & 0xf) * 4;
			break;
		case BPF_LD | BPF_IMM:
			a = step->k;
			break;
		case BPF_LDX | BPF_IMM:
			x = step->k;
			break;
		case BPF_LD | BPF_MEM:
			a = scratch[step->k];
			break;
		case BPF_LDX | BPF_MEM:
			x = scratch[step->k];
			break;
		case BPF_LD | BPF_LEN:
			a = subject->length;
			break;
		case BPF_LDX | BPF_LEN:
			x = subject->length;
			break;
		case BPF_ST:
			scratch[step->k] = a;
			break;
		case BPF_STX:
			scratch[step->k] = x;
			break;
		case BPF_MISC | BPF_TAX:
			x = a;
			break;
		case BPF_MISC | BPF_TXA:
			a = x;
			break;
		case BPF_JMP | BPF_JEQ | BPF_K:
			/* A branch, which the CPU predicts, rather than an index that it waits for.
			 */
			if (likely(a != step->k))
				break;
			step = steps + step->next[true];
			continue;
		case SEARCH_RANGES:
			step = steps +
			       step->next[search(filter->ranges + step->k, step->range_count, a)];
			continue;
		case SEARCH_WIDE_RANGES:
			step = steps +
			       step->next[search_wide(filter->ranges + step->k, step->range_count,
						      scratch + WIDE_SCRATCH, a)];
			continue;
		default:
			operand = BPF_SRC(step->code) == BPF_X ? x : step->k;
			if (BPF_CLASS(step->code) == BPF_ALU) {
				sound = calculate(BPF_OP(step->code), &a, operand);
			} else if (test_holds(step->code, a, operand)) {
				step = steps + step->next[true];
				continue;
			}
		}
		step = steps + step->next[false];
	}
	return false;
}

bool filter_matches(struct filter *filter, const struct ipring_packet *packet)
{
	uint32_t captured = packet->frame_captured - packet->link_len;
	struct subject subject = { .packet = packet,
				   .frame = packet->frame,
				   .captured = ETHER_LEN + captured,
				   .length = ETHER_LEN + packet->frame_len - packet->link_len };

	if (packet->link_len != ETHER_LEN) {
		subject.frame = memset(filter->frame, 0, ETHER_LEN);
		memcpy(filter->frame, packet->frame, packet->link_len ? ETHER_ADDRS_LEN : 0);
		store_be16(filter->frame + ETHER_ADDRS_LEN, packet->ethertype);
		memcpy(filter->frame + ETHER_LEN, packet->ip, captured);
	}
	return run(filter, &subject);
}
