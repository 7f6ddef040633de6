// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Runs a filter outside the kernel, for files and reassembled datagrams. */
#include <net/ethernet.h>

#include "bytes.h"
#include "run.h"

/* The packet as an untagged Ethernet frame. */
struct subject {
	const struct ipring_packet *packet;
	const uint8_t *frame;
	uint32_t captured, length;
};

static uint32_t fact_of(const struct ipring_packet *packet, enum filter_fact fact)
{
	unsigned int tag = fact - FACT_OUTER_VLAN;

	if (fact == FACT_DIRECTION)
		return packet->direction;
	if (fact == FACT_IFINDEX)
		return packet->iface->index;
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

static bool run(const struct filter *filter, const struct subject *subject)
{
	const struct step *steps = filter->code.steps, *step = steps + filter->first;
	uint32_t a = 0, x = 0, operand, scratch[BPF_MEMWORDS] = { 0 };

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
		filter->frame[ETHER_ADDRS_LEN] = ETHERTYPE_IP >> 8;
		memcpy(filter->frame + ETHER_LEN, packet->ip, captured);
	}
	return run(filter, &subject);
}
