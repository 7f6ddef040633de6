/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Adds up plain TCP and UDP packets by flow, in a direct-mapped table for each CPU. A place belongs
 * to one flow until the next round, and the packets of any other go to the ring. The reader
 * is user/lib/live/sums.c, and docs/batches.md explains how the two take turns.
 */
#ifndef IPRING_SUM_H
#define IPRING_SUM_H

#include "handovers.h"

/* Two for each CPU. The loader sets their number, and leaves no room unless sums are on. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u64));
	__uint(max_entries, 1);
} banks SEC(".maps");

/* A packet as the table sees it. Its addresses are read where they lie. */
struct addend {
	const __u64 *addresses;
	__u64 ports_and_ifindex;
	__u64 len;
	__u16 proto_and_type;
	__u8 tcp_flags;
	__u8 words; /* of the addresses */
};

static __always_inline __u64 hash_of(const struct addend *addend)
{
	__u64 hash = (addend->ports_and_ifindex + addend->proto_and_type) * GOLDEN_RATIO;

#pragma unroll
	for (int word = 0; word < addend->words; word++)
		hash = (hash ^ hash >> 32 ^ addend->addresses[word]) * GOLDEN_RATIO;
	return hash;
}

static __always_inline bool belongs_to(const struct sum *sum, const struct addend *addend)
{
	__u64 difference = (sum->ports_and_ifindex ^ addend->ports_and_ifindex) |
			   (sum->proto_and_type ^ addend->proto_and_type);

#pragma unroll
	for (int word = 0; word < addend->words; word++)
		difference |= sum->addresses[word] ^ addend->addresses[word];
	return !difference;
}

static __always_inline void begin_sum(struct sum *sum, const struct addend *addend)
{
#pragma unroll
	for (int word = 0; word < addend->words; word++)
		sum->addresses[word] = addend->addresses[word];
	sum->ports_and_ifindex = addend->ports_and_ifindex;
	sum->proto_and_type = addend->proto_and_type;
	sum->tcp_flags = addend->tcp_flags;
	sum->bytes = addend->len;
	sum->packets = 1;
	sum->boot_ns = bpf_ktime_get_boot_ns();
}

/* The place is free, or its flow has the same tag. */
static __always_inline bool add_at(struct bank *bank, __u64 place, __u8 tag,
				   const struct addend *addend, enum wake wake)
{
	struct sum *sum = &bank->sums[place];

	if (unlikely(!ONCE(bank->tags[place]))) {
		/* Waking the reader is left to store(). */
		if (wake == WAKE_ON_PACKET)
			return false;
		bank->tags[place] = tag;
		begin_sum(sum, addend);
		return true;
	}
	if (unlikely(!belongs_to(sum, addend)) || unlikely(sum->packets == (__u32)-1))
		return false;
	sum->packets++;
	sum->bytes += addend->len;
	sum->tcp_flags |= addend->tcp_flags;
	return true;
}

/* A sum of one packet costs more than a record, so a flow must come twice in a row for a place. */
static __always_inline bool admits(struct bank *bank, __u64 place, __u8 tag)
{
	__u8 previous = bank->applicants[place];

	if (bank->tags[place])
		return false;
	bank->applicants[place] = tag;
	return previous == tag;
}

static __always_inline bool add_to_bank(const struct addend *addend)
{
	const __u64 hash = hash_of(addend), place = hash >> (64 - SUM_PLACE_BITS);
	const __u8 tag = hash >> (64 - SUM_PLACE_BITS - 8) | 1;
	const __u32 cpu = bpf_get_smp_processor_id(), side = ONCE(control.turn.bank);
	const __u32 number = 2 * cpu + side;
	struct bank *bank = bpf_map_lookup_elem(&banks, &number);
	struct cpu_tray *tray;
	union turn turn;
	__u64 state;
	bool added;

	if (unlikely(!bank) || (unlikely(bank->tags[place] != tag) && !admits(bank, place, tag)))
		return false;
	tray = bpf_map_lookup_elem(&trays, &cpu);
	if (unlikely(!tray))
		return false;
	state = ONCE(tray->state);
	if (unlikely(!claim(tray, state, true)))
		return false;
	/* Only now is the bank ours: the reader takes one after it has seen every tray change. */
	turn.both = ONCE(control.turn.both);
	added = likely(turn.bank == side) && likely(ONCE(control.enabled)) &&
		add_at(bank, place, tag, addend, turn.wake);
	publish(tray, state);
	return added;
}

/* Leaves to the reader what it may call malformed. */
static __always_inline bool can_be_summed(__u64 protocol, const __u8 *transport,
					  __u64 transport_len)
{
	const __be16 *udp = (const __be16 *)transport;
	__u64 header_len = (transport[TCP_OFFSET_AT] >> 4) * 4;

	if (protocol == IPPROTO_TCP)
		return header_len >= TCP_MIN_LEN && header_len <= transport_len;
	return bpf_ntohs(udp[2]) == transport_len && transport_len >= UDP_LEN;
}

static __always_inline bool may_have_changed_hands(const struct addend *addend, __u64 protocol)
{
	__u64 sport = addend->ports_and_ifindex >> 48;
	__u64 dport = addend->ports_and_ifindex >> 32 & 0xffff;
	const struct handovers *marks = find_handovers();

	opaque(sport);
	opaque(dport);
	if (unlikely(!marks))
		return true;
	/* A SYN passes here before any socket sees it. The client's port is the rarer one. */
	if (unlikely(addend->tcp_flags & TCP_SYN)) {
		mark_handover(addend->tcp_flags & TCP_ACK ? dport : sport);
		return true;
	}
	return marks->ports[sport % HANDOVER_PORTS] >= marks->valid_from ||
	       marks->ports[dport % HANDOVER_PORTS] >= marks->valid_from ||
	       (protocol == IPPROTO_UDP && marks->any_udp >= marks->valid_from);
}

/* For a packet that store_plain() would take. Returns false if it needs a record after all. */
static __always_inline bool add_to_sum(const struct frame *frame, const __u8 kind, __u64 protocol,
				       const __u64 ip_len, const __u8 *transport)
{
	const bool ipv6 = kind == RECORD_PACKET_IPV6;
	const __u8 words = ipv6 ? 4 : 1, *ip = transport - ip_len;
	const __be16 *fields = (const __be16 *)ip;
	const struct addend addend = {
		.addresses = (const __u64 *)transport - words,
		.words = words,
		.ports_and_ifindex =
			(__u64)bpf_ntohl(*(const __be32 *)transport) << 32 | frame_ifindex(frame),
		.proto_and_type = protocol << 8 | RECORD_TYPE(kind, frame->direction),
		.tcp_flags = protocol == IPPROTO_TCP ? transport[TCP_FLAGS_AT] : 0,
		.len = ipv6 ? IPV6_LEN + bpf_ntohs(fields[2]) : bpf_ntohs(fields[1]),
	};

	if (unlikely(ipv6 && ip[0] >> 4 != 6) || unlikely(addend.len < ip_len) ||
	    unlikely(frame->network + addend.len > frame->length) ||
	    unlikely(!can_be_summed(protocol, transport, addend.len - ip_len)))
		return false;
	if (settings.owners && unlikely(may_have_changed_hands(&addend, protocol)))
		return false;
	return add_to_bank(&addend);
}

#endif
