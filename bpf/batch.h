/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Gathers records in a buffer for each CPU and moves each full batch into the ring, so that the
 * ring's lock is taken once a batch. user/lib/live/merge.c is the other half, and docs/batches.md
 * explains the protocol between them.
 */
#ifndef IPRING_BATCH_H
#define IPRING_BATCH_H

#include "cpu_buffer.h"

#define WORD_COPY_MAX 88 /* Ethernet, IPv6 and TCP with timestamps */
#define ROOM_SIZES    21 /* each half as large again, from 64 bytes to FRAME_MAX */

static __always_inline __u32 own_buffer_number(void)
{
	return bpf_get_smp_processor_id();
}

/* What the hook has decided about a packet, before there is a place for its record. */
struct record_spec {
	__u32 wire_len;
	__u32 captured; /* the link header included */
	__u16 segments;
	__u8 link_len;
	__u8 kind; /* enum record_kind */
	struct metadata metadata;
};

/* Headers are too short to repay a helper call. Copies exactly len bytes, or reports failure. */
static __always_inline bool copy_words(const struct frame *frame, __u64 offset, __u8 *to, __u64 len)
{
	const __u8 *from = linear_start(frame) + offset, *end = linear_end(frame), *last;
	__u64 last_offset = len - 8;

	opaque(last_offset);
	if (last_offset < 16 || last_offset > WORD_COPY_MAX - 8)
		return false;
	last = from + last_offset;
	if (last + 8 > end)
		return false;
	*(__u64 *)(to + last_offset) = *(const __u64 *)last;
	/* Without the count, clang 19 leaves this a loop. */
#pragma clang loop unroll_count(WORD_COPY_MAX / 8 - 1)
	for (__u64 at = 0; at < WORD_COPY_MAX - 8; at += 8) {
		if (at >= 16 && at >= last_offset)
			break;
		if (from + at + 8 > end)
			return false;
		*(__u64 *)(to + at) = *(const __u64 *)(from + at);
	}
	return true;
}

/* The same for a whole frame, with the tag that the kernel holds put back in its place. */
static __always_inline bool copy_tagged_words(const struct frame *frame, __u8 *to, __u64 len)
{
	const __u8 *from = linear_start(frame);

	if (from + ETHER_ADDRS_LEN > linear_end(frame))
		return false;
	*(__u64 *)to = *(const __u64 *)from;
	*(__u32 *)(to + 8) = *(const __u32 *)(from + 8);
	*(__u32 *)(to + ETHER_ADDRS_LEN) = frame->hw_tag;
	return copy_words(frame, ETHER_ADDRS_LEN, to + ETHER_ADDRS_LEN + VLAN_TAG_LEN,
			  len - ETHER_ADDRS_LEN - VLAN_TAG_LEN);
}

/* Call after any flush: a reader that sees the state change takes the next time for a later one. */
static __always_inline void stamp(struct cpu_buffer *buffer, struct record *record,
				  const struct frame *frame, __u8 kind)
{
	record->ifindex = frame_ifindex(frame);
	record->type = RECORD_TYPE(kind, frame->direction);
	record->boot_ns = packet_time(buffer);
}

static __always_inline void set_sizes(struct record *record, const struct record_spec *spec)
{
	record->wire_len = spec->wire_len;
	record->length = spec->captured;
	record->segments = spec->segments;
	record->link_len = spec->link_len;
}

/* Copies the bytes that a record's sizes ask for, to a place with room for limit. */
static __always_inline bool copy_packet(const struct record *record, const struct frame *frame,
					__u8 *to, const __u64 limit, const bool in_buffer)
{
	/* Read back from the record, so that the verifier does not follow each way to them. */
	__u64 offset = record->link_len ? 0 : frame->network;
	__u64 len = ONCE(record->length);

	/* Lengths are checked less one, so that one comparison also tells the verifier "not 0". */
	if (unlikely(frame->hw_tag)) {
		if (in_buffer && copy_tagged_words(frame, to, len))
			return true;
		len -= ETHER_ADDRS_LEN + VLAN_TAG_LEN + 1;
		opaque(len);
		/*
		 * The long part first. To keep len across a call the compiler may save it before
		 * the check, and the verifier of Linux 6.1 would not know the saved copy's bounds.
		 */
		if (len >= limit - ETHER_ADDRS_LEN - VLAN_TAG_LEN ||
		    frame_load(frame, ETHER_ADDRS_LEN, to + ETHER_ADDRS_LEN + VLAN_TAG_LEN,
			       len + 1))
			return false;
		*(__u32 *)(to + ETHER_ADDRS_LEN) = frame->hw_tag;
		return !frame_load(frame, 0, to, ETHER_ADDRS_LEN);
	}
	if (in_buffer && likely(copy_words(frame, offset, to, len)))
		return true;
	if (!len)
		return true;
	len--;
	opaque(len);
	return len < limit && !frame_load_long(frame, offset, to, len + 1, limit);
}

/*
 * Writes a record in RECORD_ROOM(limit) bytes. It cannot fail: a packet that cannot be copied is
 * recorded without its bytes, so that a drop always means that there was no room.
 */
static __always_inline void fill(struct cpu_buffer *buffer, struct record *record,
				 const struct frame *frame, const struct record_spec *spec,
				 const __u64 limit, const bool in_buffer)
{
	struct metadata *metadata = (struct metadata *)(record + 1);
	__u64 has_metadata = spec->kind == RECORD_PACKET_WITH_METADATA;

	/* The verifier of Linux 6.1 takes a bool from the stack for any byte. */
	opaque(has_metadata);
	has_metadata &= 1;
	set_sizes(record, spec);
	stamp(buffer, record, frame, spec->kind);
	if (unlikely(!copy_packet(record, frame, (__u8 *)(metadata + has_metadata), limit,
				  in_buffer))) {
		record->type = RECORD_TYPE(RECORD_PACKET_UNREAD, frame->direction);
		record->length = record->link_len = 0;
	} else if (unlikely(has_metadata)) {
		record->length += sizeof(*metadata);
		*metadata = spec->metadata;
	}
}

static __always_inline bool store_batched(struct cpu_buffer *buffer, __u64 *position,
					  const struct frame *frame, const struct record_spec *spec)
{
	struct record *record;
	__u64 offset;

	if (unlikely(POSITION_OFFSET(*position) >= settings.batch_limit) &&
	    !flush(buffer, position))
		return false;
	offset = POSITION_OFFSET(ONCE(buffer->state)) & ~7ULL;
	opaque(offset);
	if (offset >= settings.batch_limit)
		return false;
	record = (struct record *)(buffer->batch.records + offset);
	fill(buffer, record, frame, spec, settings.batched_max, true);
	*position += RECORD_SIZE(record->length);
	return true;
}

static __always_inline bool store_in_room(const struct frame *given, const struct record_spec *spec,
					  __u64 position, __u64 room, const bool xdp)
{
	struct frame frame = *given;
	struct batch *batch = bpf_ringbuf_reserve(&ring, sizeof(*batch) + RECORD_ROOM(room), 0);
	struct record *record;

	if (!batch)
		return false;
	frame.xdp = xdp;
	batch->position = position;
	batch->cpu = bpf_get_smp_processor_id();
	record = (struct record *)batch->records;
	fill(NULL, record, &frame, spec, room, false);
	batch->length = RECORD_SIZE(record->length);
	bpf_ringbuf_submit(batch, BPF_RB_NO_WAKEUP);
	return true;
}

/*
 * The verifier wants the room to be constant, so each size has a call of its own. Where sizes share
 * an instruction, a verifier that merges paths starts over several times, filter and all.
 */
#define STORE_IN_ROOM(hook, xdp)                                                           \
	static __noinline __attribute__((nomerge)) int store_in_room_##hook(               \
		const struct frame *frame, const struct record_spec *spec, __u64 position, \
		__u64 room)                                                                \
	{                                                                                  \
		return store_in_room(frame, spec, position, room, xdp);                    \
	}

STORE_IN_ROOM(tc, false)
STORE_IN_ROOM(xdp, true)

/*
 * Takes the smallest size that has room. The callee gets copies of the frame and the spec: taking
 * the originals' address would move them from registers to the stack for every packet.
 */
static __always_inline bool store_in_least_room(const struct frame *given_frame,
						const struct record_spec *given_spec,
						__u64 position)
{
	/* Field by field, or every packet pays for setting the original's padding. */
	const struct frame frame = { .ctx = given_frame->ctx,
				     .ethernet = given_frame->ethernet,
				     .direction = given_frame->direction,
				     .length = given_frame->length,
				     .network = given_frame->network,
				     .hw_tag = given_frame->hw_tag };
	const bool xdp = given_frame->xdp;
	__u64 room = settings.batched_max ?: 64;
	const struct record_spec spec = { .wire_len = given_spec->wire_len,
					  .captured = given_spec->captured,
					  .segments = given_spec->segments,
					  .link_len = given_spec->link_len,
					  .kind = given_spec->kind,
					  .metadata = given_spec->metadata };
	int stored = -1;

	/* Without a break, since the compiler would not unroll the call with the loop. */
#pragma unroll
	for (int size = 0; size < ROOM_SIZES; size++) {
		room = min((room + room / 2) & ~7ULL, FRAME_MAX);
		if (stored < 0 && (room >= spec.captured || room == FRAME_MAX))
			stored = xdp ? store_in_room_xdp(&frame, &spec, position, room) :
				       store_in_room_tc(&frame, &spec, position, room);
	}
	return stored > 0;
}

/* A large packet is a batch by itself, copied once. */
static __always_inline bool store_alone(struct cpu_buffer *buffer, __u64 *position,
					const struct frame *frame, const struct record_spec *spec)
{
	if (POSITION_OFFSET(*position) && !flush(buffer, position))
		return false;
	if (!ring_has_room(spec->captured) || !store_in_least_room(frame, spec, *position))
		return false;
	*position = POSITION_NEXT_BATCH(*position);
	return true;
}

/* Whether any packet can be too large for a batch. */
static __always_inline bool large_records(void)
{
	return settings.keep_max > settings.batched_max;
}

static __always_inline void count_passed_over(enum family family)
{
	struct cpu_buffer *buffer = own_buffer();
	__u64 index = family;

	opaque(index);
	if (!buffer || index >= FAMILY_COUNT || !ONCE(control.enabled))
		return;
	atomic_add(&buffer->passed_over[index], 1);
	/* So that a user who sees no packets can be told at once that there is IPv6. */
	if (index == FAMILY_IPV6 && unlikely(ONCE(buffer->passed_over[FAMILY_IPV6]) == 1) &&
	    ONCE(control.request.wake) == WAKE_ON_PACKET)
		wake_reader();
}

/*
 * Appends len linear bytes, from 24 to WORD_COPY_MAX, if nothing else needs doing: no flush, no
 * wake-up and no count of a drop. Otherwise it leaves the per-CPU buffer as it was, for store().
 */
static __always_inline bool append_fast(const struct frame *frame, const __u8 kind, __u64 link_len,
					__u64 len, __u64 segments)
{
	struct cpu_buffer *buffer = own_buffer();
	struct record *record;
	__u64 position, offset;
	bool copied;

	if (unlikely(!buffer))
		return false;
	position = ONCE(buffer->state);
	offset = position & POSITION_OFFSET_MASK & ~7ULL;
	if (unlikely(offset >= settings.batch_limit) || unlikely(!claim(buffer, position, true)))
		return false;
	record = (struct record *)(buffer->batch.records + offset);
	set_sizes(record, &(struct record_spec){ .wire_len = frame->length - frame->network,
						 .captured = len,
						 .segments = segments,
						 .link_len = link_len });
	stamp(buffer, record, frame, kind);
	if (link_len > ETHER_LEN)
		copied = copy_tagged_words(frame, (__u8 *)(record + 1), len);
	else
		copied = copy_words(frame, frame->network - link_len, (__u8 *)(record + 1), len);
	if (unlikely(!copied) || unlikely(!ONCE(control.enabled)) ||
	    unlikely(ONCE(control.request.wake) == WAKE_ON_PACKET)) {
		publish(buffer, position);
		return false;
	}
	publish(buffer, position + RECORD_SIZE(len));
	return true;
}

static __always_inline void store(const struct frame *frame, const struct record_spec *spec)
{
	struct cpu_buffer *buffer = own_buffer();
	__u64 position;
	bool stored;

	if (!buffer)
		return;
	position = ONCE(buffer->state);
	if (unlikely(!claim(buffer, position, settings.batched_max))) {
		if (ONCE(control.enabled))
			count_drop(buffer, frame_ifindex(frame));
		return;
	}
	/* After the claim: a reader that has turned capture off waits for every busy per-CPU
	 * buffer. */
	if (unlikely(!ONCE(control.enabled))) {
		publish(buffer, position);
		return;
	}

	if (large_records() && (!settings.batched_max || spec->captured > settings.batched_max))
		stored = store_alone(buffer, &position, frame, spec);
	else
		stored = store_batched(buffer, &position, frame, spec);
	if (unlikely(!stored))
		count_drop(buffer, frame_ifindex(frame));
	publish(buffer, position);

	if (unlikely(ONCE(control.request.wake) == WAKE_ON_PACKET))
		wake_reader();
}

#endif
