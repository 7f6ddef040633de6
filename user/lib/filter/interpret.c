// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Runs a filter outside the kernel, for files and reassembled datagrams. */
#include <stdlib.h>

#include "bytes.h"
#include "interpret.h"

/* The packet as an untagged Ethernet frame. */
struct subject {
	const struct ipring_packet *packet;
	const uint8_t *frame;
	uint32_t captured, length;
};

/* An encapsulation around anything but IP has not been stepped over, and is the start of the
 * packet. */
static uint32_t encap_field_of(const struct ipring_packet *packet, enum meta_field field)
{
	const uint8_t *header = packet->ip;
	uint32_t len = packet->frame_captured - packet->link_len, type = packet->ethertype;
	uint32_t at = (field - META_MPLS_LABEL) * MPLS_LABEL_LEN;

	if (packet->wrapper_len) {
		header = packet->wrapper;
		len = packet->wrapper_len;
		type = packet->wrapper_type;
	}
	if (field == META_PPPOE_SESSION) {
		if (type != TYPE_PPPOE || len < PPPOE_SESSION_AT + 2)
			return META_NO_ENCAP;
		return load_be16(header + PPPOE_SESSION_AT);
	}
	if (!IS_MPLS_TYPE(type) || len < at + MPLS_LABEL_LEN)
		return META_NO_ENCAP;
	for (uint32_t above = 0; above < at; above += MPLS_LABEL_LEN)
		if (load_be32(header + above) & MPLS_BOTTOM)
			return META_NO_ENCAP;
	return load_be32(header + at) >> MPLS_LABEL_SHIFT;
}

static uint32_t field_of(const struct ipring_packet *packet, enum meta_field field)
{
	unsigned int tag = field - META_OUTER_VLAN;

	if (field == META_DIRECTION)
		return packet->direction;
	if (field == META_IFINDEX)
		return packet->iface->index;
	if (field == META_ETHERTYPE)
		return packet->ethertype;
	if (NEEDS_ENCAP & 1U << field)
		return encap_field_of(packet, field);
	return packet->vlan_count > tag ? packet->vlan[tag] : META_NO_VLAN;
}

static uint64_t index_of(const struct instruction *insn, uint32_t x)
{
	return (uint64_t)x + (insn->area == IN_TRANSPORT ? ETHER_LEN : 0);
}

/* Returns false past the end of the frame. */
static always_inline bool load(const struct subject *subject, const struct instruction *insn,
			       uint64_t index, uint32_t size, uint32_t *value)
{
	uint64_t offset = index + insn->k;

	if (size == 4 && unlikely(insn->area == IN_METADATA))
		*value = field_of(subject->packet, insn->k);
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
	const struct instruction *insns = filter->code.insns, *insn;
	uint32_t a = 0, x = 0, operand, scratch[SCRATCH_WORDS] = { 0 };

	insn = insns + filter->first[family_of_type(subject->packet->ethertype)];
	for (bool sound = true; sound;) {
		switch (insn->code) {
		case BPF_RET | BPF_K:
			return insn->k;
		case BPF_LD | BPF_ABS: /* BPF_W is 0 */
			sound = load(subject, insn, 0, 4, &a);
			break;
		case BPF_LD | BPF_ABS | BPF_H:
			sound = load(subject, insn, 0, 2, &a);
			break;
		case BPF_LD | BPF_ABS | BPF_B:
			sound = load(subject, insn, 0, 1, &a);
			break;
		case BPF_LD | BPF_IND:
		case BPF_LD | BPF_IND | BPF_H:
		case BPF_LD | BPF_IND | BPF_B:
			sound = load(subject, insn, index_of(insn, x), LOAD_SIZE(insn->code), &a);
			break;
		case BPF_LDX | BPF_MSH | BPF_B:
			sound = load(subject, insn, 0, 1, &x);
			x = (x & 0xf) * 4;
			break;
		case BPF_LD | BPF_IMM:
			a = insn->k;
			break;
		case BPF_LDX | BPF_IMM:
			x = insn->k;
			break;
		case BPF_LD | BPF_MEM:
			a = scratch[insn->k];
			break;
		case BPF_LDX | BPF_MEM:
			x = scratch[insn->k];
			break;
		case BPF_LD | BPF_LEN:
			a = subject->length;
			break;
		case BPF_LDX | BPF_LEN:
			x = subject->length;
			break;
		case BPF_ST:
			scratch[insn->k] = a;
			break;
		case BPF_STX:
			scratch[insn->k] = x;
			break;
		case BPF_MISC | BPF_TAX:
			x = a;
			break;
		case BPF_MISC | BPF_TXA:
			a = x;
			break;
		case BPF_JMP | BPF_JEQ | BPF_K:
			/* A branch, which the CPU predicts, not an index that it waits for. */
			if (likely(a != insn->k))
				break;
			insn = insns + insn->next[true];
			continue;
		case SEARCH_RANGES:
			insn = insns +
			       insn->next[search(filter->ranges + insn->k, insn->range_count, a)];
			continue;
		case SEARCH_WIDE_RANGES:
			insn = insns +
			       insn->next[search_wide(filter->ranges + insn->k, insn->range_count,
						      scratch + WIDE_SCRATCH, a)];
			continue;
		default:
			operand = BPF_SRC(insn->code) == BPF_X ? x : insn->k;
			if (BPF_CLASS(insn->code) == BPF_ALU) {
				sound = calculate(BPF_OP(insn->code), &a, operand);
			} else if (test_holds(insn->code, a, operand)) {
				insn = insns + insn->next[true];
				continue;
			}
		}
		insn = insns + insn->next[false];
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
