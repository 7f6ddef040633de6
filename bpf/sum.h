/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Adds up plain TCP and UDP packets by flow, in a hash table for each CPU. A bucket belongs to one
 * flow until the next round, and the packets of a flow that finds none go to the ring. The reader
 * is user/lib/live/sums.c, and docs/batches.md explains how the two take turns.
 */
#ifndef IPRING_SUM_H
#define IPRING_SUM_H

#include "owner_changes.h"

#define SUM_PROBES 8

/* Two for each CPU. The loader sets their number, and leaves no room unless sums are on. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u64));
	__uint(max_entries, 1);
} sum_tables SEC(".maps");

/* A packet as the table sees it. Its addresses are read where they lie. */
struct sum_input {
	const __u64 *addresses;
	__u64 ports_and_ifindex;
	__u64 volume;
	__u32 traits;
	__u8 words; /* of the addresses */
};

static __always_inline __u64 hash_of(const struct sum_input *input)
{
	__u64 hash = (input->ports_and_ifindex + SUM_KEY(input->traits)) * GOLDEN_RATIO;

#pragma unroll
	for (int word = 0; word < input->words; word++)
		hash = (hash ^ hash >> 32 ^ input->addresses[word]) * GOLDEN_RATIO;
	return hash;
}

static __always_inline bool belongs_to(const struct sum *sum, const struct sum_input *input)
{
	__u64 difference = (sum->ports_and_ifindex ^ input->ports_and_ifindex) |
			   SUM_KEY(sum->traits ^ input->traits);

#pragma unroll
	for (int word = 0; word < input->words; word++)
		difference |= sum->addresses[word] ^ input->addresses[word];
	return !difference;
}

static __always_inline void begin_sum(struct sum *sum, const struct sum_input *input)
{
#pragma unroll
	for (int word = 0; word < input->words; word++)
		sum->addresses[word] = input->addresses[word];
	sum->ports_and_ifindex = input->ports_and_ifindex;
	sum->traits = input->traits;
	sum->volume = input->volume;
	sum->packets = 1;
	sum->boot_ns = bpf_ktime_get_boot_ns();
}

/* The bucket is free, or its flow has the same tag. */
static __always_inline bool add_at(struct sum_table *table, __u64 bucket, __u16 tag,
				   const struct sum_input *input, enum wake wake)
{
	struct sum *sum = &table->sums[bucket];

	if (unlikely(!ONCE(table->tags[bucket]))) {
		/* Waking the reader is left to store(). */
		if (wake == WAKE_ON_PACKET)
			return false;
		table->tags[bucket] = tag;
		begin_sum(sum, input);
		return true;
	}
	if (unlikely(!belongs_to(sum, input)) || unlikely(SUM_IS_FULL(sum->volume)))
		return false;
	sum->packets++;
	sum->volume += input->volume;
	sum->traits |= input->traits;
	return true;
}

/*
 * A sum of one packet costs more than a record, so a flow must come twice for a bucket. A candidate
 * gives way only by chance: otherwise flows that take turns would keep each other out for good.
 */
static __always_inline bool admits(struct sum_table *table, __u64 home, __u16 tag)
{
	const __u16 candidate = table->candidates[home];

	if (candidate == tag)
		return true;
	table->random = table->random * GOLDEN_RATIO + 1;
	if (!candidate || table->random >> 63)
		table->candidates[home] = tag;
	return false;
}

/*
 * Moves *bucket on to the flow's own, or to a free one that it may take. Buckets become free only
 * all at once, so a flow's own never lies behind a free one.
 */
static __always_inline bool find_bucket(struct sum_table *table, __u64 *bucket, __u16 tag)
{
	const __u64 home = *bucket;

#pragma unroll
	for (int probe = 0; probe < SUM_PROBES; probe++) {
		__u16 found;

		*bucket = (home + probe) % SUM_BUCKETS;
		found = table->tags[*bucket];
		if (likely(found == tag))
			return true;
		if (!found)
			return admits(table, home, tag);
	}
	return false;
}

static __always_inline bool add_to_table(const struct sum_input *input)
{
	const __u64 hash = hash_of(input);
	const __u16 tag = hash >> (64 - SUM_BUCKET_BITS - 16) | 1;
	const __u32 cpu = bpf_get_smp_processor_id(), side = ONCE(control.request.table);
	const __u32 number = 2 * cpu + side;
	struct sum_table *table = bpf_map_lookup_elem(&sum_tables, &number);
	__u64 bucket = hash >> (64 - SUM_BUCKET_BITS), state;
	struct cpu_buffer *buffer;
	union request request;
	bool added;

	if (unlikely(!table) || unlikely(!find_bucket(table, &bucket, tag)))
		return false;
	buffer = bpf_map_lookup_elem(&cpu_buffers, &cpu);
	if (unlikely(!buffer))
		return false;
	state = ONCE(buffer->state);
	if (unlikely(!claim(buffer, state, true)))
		return false;
	/* Only now is the table ours: the reader takes one after it has seen every per-CPU buffer
	 * change. */
	request.both = ONCE(control.request.both);
	added = likely(request.table == side) && likely(ONCE(control.enabled)) &&
		add_at(table, bucket, tag, input, request.wake);
	publish(buffer, state);
	return added;
}

static __always_inline bool may_have_changed_hands(const struct sum_input *input, __u64 protocol)
{
	__u64 sport = input->ports_and_ifindex >> 48;
	__u64 dport = input->ports_and_ifindex >> 32 & 0xffff;
	const struct owner_changes *changes = find_owner_changes();

	opaque(sport);
	opaque(dport);
	if (unlikely(!changes))
		return true;
	/* A SYN passes here before any socket sees it. The client's port is the rarer one. */
	if (unlikely(SUM_TCP_FLAGS(input->traits) & TCP_SYN)) {
		note_owner_change(SUM_TCP_FLAGS(input->traits) & TCP_ACK ? dport : sport);
		return true;
	}
	return changes->ports[sport % OWNER_CHANGE_PORTS] >= changes->valid_from ||
	       changes->ports[dport % OWNER_CHANGE_PORTS] >= changes->valid_from ||
	       (protocol == IPPROTO_UDP && changes->any_udp >= changes->valid_from);
}

/* headers is the length of IP's and the transport's. Returns false if the packet needs a record. */
static __always_inline bool add_to_sum(const struct packet *packet, const __u8 kind, __u64 protocol,
				       __u64 headers, __u64 tcp_flags, __u64 segments)
{
	const struct frame *frame = packet->frame;
	const bool ipv6 = kind == RECORD_PACKET_IPV6;
	const __u8 *transport = packet->linear_transport;
	const __u8 words = ipv6 ? 4 : 1, *ip = transport - packet->ip_len;
	const __be16 *fields = (const __be16 *)ip;
	const __u64 len = ipv6 ? IPV6_LEN + bpf_ntohs(fields[2]) : bpf_ntohs(fields[1]);
	struct sum_input input = {
		.addresses = (const __u64 *)transport - words,
		.words = words,
		.ports_and_ifindex =
			(__u64)bpf_ntohl(*(const __be32 *)transport) << 32 | frame_ifindex(frame),
		.traits = SUM_VLAN_TRAIT(frame->skipped_tag) |
			  SUM_TRAITS(tcp_flags, protocol == IPPROTO_TCP,
				     RECORD_TYPE(kind, frame->direction),
				     ipv6 ? bpf_ntohs(fields[0]) >> 4 & 0xff : ip[1]),
		.volume = len,
	};

	/* Leaves to the reader what it may call malformed. */
	if (unlikely(ipv6 && ip[0] >> 4 != 6) || unlikely(len < headers) ||
	    unlikely(ETHER_LEN + len > frame->length) ||
	    (protocol == IPPROTO_UDP && unlikely(transport_u16(packet, 4) != len - packet->ip_len)))
		return false;
	if (unlikely(is_tagged(frame)))
		input.traits |= SUM_VLAN_TRAIT(SKB(frame)->vlan_tci);
	if (segments)
		input.volume += (segments - 1) * SUM_VOLUME(headers, 1);
	if (HAS_RARE(frame, settings.owners) && unlikely(may_have_changed_hands(&input, protocol)))
		return false;
	return add_to_table(&input);
}

#endif
