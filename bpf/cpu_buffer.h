/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The steps of the batch protocol (docs/batches.md), for each program that writes records. */
#ifndef IPRING_CPU_BUFFER_H
#define IPRING_CPU_BUFFER_H

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
} ring SEC(".maps");

/* The loader sets the number of per-CPU buffers, and their size from the settings. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(key_size, sizeof(__u32));
} cpu_buffers SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u64));
	__uint(max_entries, 1);
} drop_buckets SEC(".maps");

struct control control;

/* Each program defines this: which of cpu_buffers is its own on this CPU. */
static __always_inline __u32 own_buffer_number(void);

static __always_inline struct cpu_buffer *own_buffer(void)
{
	__u32 number = own_buffer_number();

	return bpf_map_lookup_elem(&cpu_buffers, &number);
}

static __always_inline void count_drop(struct cpu_buffer *buffer, __u32 ifindex)
{
	atomic_add(&buffer->dropped, 1);
	if (settings.drops_by_interface) {
		__u32 bucket = ifindex % DROP_BUCKETS;
		__u64 *dropped = bpf_map_lookup_elem(&drop_buckets, &bucket);

		if (dropped)
			atomic_add(dropped, 1);
	}
}

/* Orders the record before the new state. x86 keeps stores in order, if the compiler does. */
static __always_inline void publish(struct cpu_buffer *buffer, __u64 state)
{
	asm volatile("" ::: "memory");
	if (settings.atomics)
		__sync_lock_test_and_set(&buffer->state, state);
	else
		ONCE(buffer->state) = state;
	asm volatile("" ::: "memory");
}

/*
 * Changes the state with a full barrier, so that the reader can see the change before this CPU
 * reads the clock, control.enabled or control.request.wake. On x86 any locked instruction is such a
 * barrier.
 */
static __always_inline void announce(struct cpu_buffer *buffer, __u64 from, __u64 to)
{
	if (settings.atomics)
		publish(buffer, to);
	else
		atomic_add(&buffer->state, to - from);
}

/*
 * Marks the per-CPU buffer busy. Fails only if this hook has preempted another on its CPU, which
 * takes PREEMPT_RT. A kernel without barriers does no batching, and the reader then waits instead.
 */
static __always_inline bool claim(struct cpu_buffer *buffer, __u64 state, bool batching)
{
	if (unlikely(state & POSITION_BUSY))
		return false;
	if (settings.atomics)
		return __sync_val_compare_and_swap(&buffer->state, state, state | POSITION_BUSY) ==
		       state;
	if (batching)
		atomic_add(&buffer->state, POSITION_BUSY);
	else
		publish(buffer, state | POSITION_BUSY);
	return true;
}

static __always_inline void wake_reader(void)
{
	void *nothing;

	ONCE(control.request.wake) = WAKE_NEVER;
	nothing = bpf_ringbuf_reserve(&ring, 0, 0);
	if (nothing)
		bpf_ringbuf_discard(nothing, BPF_RB_FORCE_WAKEUP);
}

/* Asks without the lock, so that CPUs do not queue for a ring that is full. */
static __always_inline bool ring_has_room(__u64 size)
{
	__u64 backlog = bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) + BPF_RINGBUF_HDR_SZ + size;

	if (backlog > settings.backlog_limit && ONCE(control.request.wake) != WAKE_NEVER)
		wake_reader();
	return backlog < settings.ring_size;
}

/* Moves the batch to the ring. On failure it stays: the reader may have delivered part of it. */
static __always_inline bool flush(struct cpu_buffer *buffer, __u64 *position)
{
	__u64 length = POSITION_OFFSET(*position);

	opaque(length);
	if (length > settings.batch_limit + RECORD_ROOM(settings.batched_max) ||
	    !ring_has_room(sizeof(struct batch) + length))
		return false;
	buffer->batch.position = POSITION_BATCH_START(*position);
	buffer->batch.cpu = own_buffer_number();
	buffer->batch.length = length;
	if (bpf_ringbuf_output(&ring, &buffer->batch, sizeof(struct batch) + length,
			       BPF_RB_NO_WAKEUP))
		return false;
	announce(buffer, *position | POSITION_BUSY, POSITION_NEXT_BATCH(*position) | POSITION_BUSY);
	*position = POSITION_NEXT_BATCH(*position);
	return true;
}

/*
 * The kernel's count of ticks is read without a call, which its clocks are not. So with low
 * precision, a packet gets the time of the first one in its tick on this CPU. buffer may be NULL.
 */
static __always_inline __u64 packet_time(struct cpu_buffer *buffer)
{
	__u64 tick;

	if (!settings.low_precision || !buffer)
		return bpf_ktime_get_boot_ns();
	tick = bpf_jiffies64() + ONCE(control.epoch);
	if (unlikely(tick != buffer->tick)) {
		buffer->tick = tick;
		buffer->tick_ns = bpf_ktime_get_boot_ns();
	}
	return buffer->tick_ns;
}

#endif
