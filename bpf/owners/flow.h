/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Emits flow events: of which flows a socket is an end. */
#ifndef IPRING_FLOW_H
#define IPRING_FLOW_H

#define TRANSPORT_START_LEN 8

/* A packet at a socket begins with IP, and its headers are linear. Returns where they go on. */
static __always_inline const __u8 *read_network(const struct __sk_buff *skb, struct tuple *tuple)
{
	const __u8 *at = CONTEXT_POINTER(skb, data), *end = CONTEXT_POINTER(skb, data_end);
	const struct iphdr *ip = (const struct iphdr *)at;
	const __u64 *addresses = (const __u64 *)at + 1;
	__u64 next;

	*tuple = (struct tuple){ .proto = IPPROTO_NONE };
	if (unlikely(at + IPV4_MIN_LEN > end))
		return at;
	if (ip->version_ihl >> 4 == 4) {
		tuple->proto = ip->protocol;
		tuple->src[0] = address_word(ip->saddr);
		tuple->dst[0] = address_word(ip->daddr);
		return at + (__u64)(ip->version_ihl & 15) * 4;
	}
	if (unlikely(at + IPV6_LEN > end))
		return at;
	*tuple = (struct tuple){ .src = { addresses[0], addresses[1] },
				 .dst = { addresses[2], addresses[3] },
				 .ipv6 = true };
	next = at[IPV6_NEXT_HEADER_AT];
	at += IPV6_LEN;
	for (int count = 0; count < IPV6_EXTENSIONS_MAX; count++) {
		if (likely(!IS_IPV6_EXTENSION(next)) || at + 2 > end)
			break;
		next = at[0];
		at += ((__u64)at[1] + 1) * 8;
	}
	tuple->proto = next;
	return at;
}

static __always_inline bool read_ports(const struct __sk_buff *skb, const __u8 *transport,
				       struct tuple *tuple)
{
	const __be16 *words = (const __be16 *)transport;

	if (unlikely(transport + TRANSPORT_START_LEN > CONTEXT_POINTER(skb, data_end)))
		return false;
	if (likely(tuple->proto == IPPROTO_UDP || tuple->proto == IPPROTO_TCP)) {
		tuple->sport = bpf_ntohs(words[0]);
		tuple->dport = bpf_ntohs(words[1]);
		return true;
	}
	tuple->sport = tuple->dport = bpf_ntohs(words[2]);
	return IS_ECHO_REQUEST(tuple->proto, transport[0]);
}

static __always_inline bool read_tuple(const struct __sk_buff *skb, struct tuple *tuple)
{
	return read_ports(skb, read_network(skb, tuple), tuple);
}

static __noinline int emit_flow(const struct socket_ref *ref, const struct tuple *tuple,
				enum flow_start start, __u32 dedup_index)
{
	struct flow_event *event = reserve_event(sizeof(*event), EVENT_FLOW, start);

	if (!event)
		return 0;
	event->tuple = *tuple;
	event->dedup_index = dedup_index;
	event->netns = netns_of(ref->sk);
	submit_event_about(&event->head, ref);
	return 0;
}

/* Another namespace's loopback is never captured, and its tuples could collide with ours. */
static __always_inline bool can_be_seen(const struct __sk_buff *skb, const struct sock *sk)
{
	return skb->ifindex != LOOPBACK_IFINDEX || netns_of(sk) == scope.netns;
}

/* The tuple comes from the packet, since NAT in the socket's namespace may have changed it. */
static __always_inline void emit_connection(const struct __sk_buff *skb,
					    const struct socket_ref *ref, enum flow_start start)
{
	struct tuple tuple;

	/*
	 * An encapsulated packet keeps the socket of the inner one, which has passed here already.
	 */
	if (!read_tuple(skb, &tuple) || tuple.proto != IPPROTO_TCP)
		return;
	dedup_of(ref->cookie)->connected = ref->cookie;
	if (can_be_seen(skb, ref->sk))
		emit_flow(ref, &tuple, start, 0);
}

/* For a connection that has sent no packet since the hooks were attached. */
static __always_inline void emit_old_connection(const struct socket_ref *ref)
{
	const struct sock_common *sk = &ref->sk->__sk_common;
	struct tuple tuple = { .sport = local_port_of(ref->sk),
			       .dport = remote_port_of(ref->sk),
			       .proto = IPPROTO_TCP };

	if (!tuple.dport || BPF_CORE_READ(sk, skc_state) == TCP_CLOSE || !is_in_scope(ref->sk))
		return;
	if (bpf_core_field_exists(sk->skc_v6_daddr) && BPF_CORE_READ(sk, skc_family) == AF_INET6) {
		bpf_core_read(tuple.src, sizeof(tuple.src), &sk->skc_v6_rcv_saddr);
		bpf_core_read(tuple.dst, sizeof(tuple.dst), &sk->skc_v6_daddr);
		/* Unless it is ::ffff:a.b.c.d. */
		tuple.ipv6 = tuple.dst[0] || bpf_be64_to_cpu(tuple.dst[1]) >> 32 != 0xffff;
	}
	if (!tuple.ipv6) {
		tuple.src[0] = address_word(BPF_CORE_READ(sk, skc_rcv_saddr));
		tuple.dst[0] = address_word(BPF_CORE_READ(sk, skc_daddr));
		tuple.src[1] = tuple.dst[1] = 0;
	}
	emit_flow(ref, &tuple, FLOW_OLD, 0);
}

/* Takes the tuple's own way, or else a free one, or else any. */
static __always_inline void remember_flow(struct dedup_flow *cached, __u64 entry)
{
	__u64 chosen = bpf_get_prandom_u32();

	for (int way = 0; way < DEDUP_FLOW_WAYS; way++) {
		if (cached->ways[way] >> 32 == entry >> 32) {
			chosen = way;
			break;
		}
		if (!cached->ways[way])
			chosen = way;
	}
	opaque(chosen);
	cached->ways[chosen % DEDUP_FLOW_WAYS] = entry;
}

/* Any packet of a socket other than TCP's may be of another flow. */
static __always_inline void note_datagram(const struct __sk_buff *skb, __u64 cookie,
					  const struct tuple *tuple, enum flow_start start)
{
	__u64 hash = (__u64)tuple->sport << 32 | (__u64)tuple->dport << 16 | tuple->proto;
	struct socket_ref ref;
	struct dedup_flow *cached;
	__u64 entry, index;

	hash = mix(mix(hash * GOLDEN_RATIO, tuple->src[0]), tuple->dst[0]);
	if (tuple->ipv6)
		hash = mix(mix(hash, tuple->src[1]), tuple->dst[1]);
	index = (hash >> 48) % DEDUP_FLOWS;
	cached = &dedup.flows[index];
	entry = hash >> 16 << 32 | (__u32)cookie;
#pragma unroll
	for (int way = 0; way < DEDUP_FLOW_WAYS; way++)
		if (cached->ways[way] == entry)
			return;
	remember_flow(cached, entry);
	ref = (struct socket_ref){ cookie, address_of(skb->sk) };
	if (is_kernel_socket(ref.sk) || !can_be_seen(skb, ref.sk))
		return;
	note_owner_change(tuple->dport);
	emit_flow(&ref, tuple, start, index);
}

#endif
