/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Writes events to their ring. */
#ifndef IPRING_EMIT_H
#define IPRING_EMIT_H

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, EVENT_RING_SIZE);
} events SEC(".maps");

const volatile struct scope scope;
struct dedup_cache dedup;

static __always_inline __u64 mix(__u64 hash, __u64 word)
{
	return (hash ^ hash >> 32 ^ word) * GOLDEN_RATIO;
}

/* Turns any hook's typed pointer into a number, on which the verifier allows arithmetic. */
static __always_inline const void *address_of(const void *pointer)
{
	const void *address;

	bpf_probe_read_kernel(&address, sizeof(address), &pointer);
	return address;
}

static __always_inline __u32 netns_of(const struct sock *sk)
{
	return BPF_CORE_READ(sk, __sk_common.skc_net.net, net_cookie);
}

static __always_inline bool is_kernel_socket(const struct sock *sk)
{
	return BPF_CORE_READ_BITFIELD_PROBED(sk, sk_kern_sock);
}

/* NULL if the ring is full. */
static __always_inline void *reserve_event(const __u64 size, enum event_kind kind, __u8 how)
{
	struct socket_event *event = bpf_ringbuf_reserve(&events, size, 0);

	if (unlikely(!event)) {
		if (!ONCE(dedup.lost_ns))
			ONCE(dedup.lost_ns) = bpf_ktime_get_boot_ns();
		return NULL;
	}
	*event = (struct socket_event){ .boot_ns = bpf_ktime_get_boot_ns(),
					.kind = kind,
					.how = how };
	return event;
}

/* The reader empties the ring in each round of packets, so only a backlog needs to wake it. */
static __always_inline void submit_event(void *event)
{
	bool backlog = bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA) > EVENT_RING_SIZE / 8;

	bpf_ringbuf_submit(event, backlog ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
}

static __always_inline void submit_event_about(struct socket_event *event, const struct sock *sk)
{
	event->address_id = ADDRESS_ID((__u64)sk);
	event->cookie = BPF_CORE_READ(sk, __sk_common.skc_cookie.counter);
	submit_event(event);
}

#endif
