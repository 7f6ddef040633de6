/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Tells of which flows a socket is an end. */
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

static __noinline int tell_flow(const struct subject *subject, const struct tuple *tuple,
				enum flow_start start, __u32 memo)
{
	struct flow_clue *clue = begin_clue(sizeof(*clue), CLUE_FLOW, start);

	if (!clue)
		return 0;
	clue->tuple = *tuple;
	clue->memo = memo;
	clue->netns = netns_of(subject->sk);
	end_clue_about(&clue->clue, subject);
	return 0;
}

/* What stays within another namespace is never seen, and its tuples may well be those of others. */
static __always_inline bool can_be_seen(const struct __sk_buff *skb, const struct sock *sk)
{
	return skb->ifindex != LOOPBACK_IFINDEX || netns_of(sk) == scope.netns;
}

/* From the packet rather than the socket, since NAT in the socket's namespace has been at work. */
static __always_inline void tell_connection(const struct __sk_buff *skb,
					    const struct subject *subject, enum flow_start start)
{
	struct tuple tuple;

	/* A tunnel's packet still belongs to the socket of the inner one, which came by before. */
	if (!read_tuple(skb, &tuple) || tuple.proto != IPPROTO_TCP)
		return;
	memo_of(subject->cookie)->connected = subject->cookie;
	if (can_be_seen(skb, subject->sk))
		tell_flow(subject, &tuple, start, 0);
}

/* For a connection whose packets have not come by. */
static __always_inline void tell_old_connection(const struct subject *subject)
{
	const struct sock_common *sk = &subject->sk->__sk_common;
	struct tuple tuple = { .sport = local_port_of(subject->sk),
			       .dport = remote_port_of(subject->sk),
			       .proto = IPPROTO_TCP };

	if (!tuple.dport || BPF_CORE_READ(sk, skc_state) == TCP_CLOSE || !is_in_scope(subject->sk))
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
	tell_flow(subject, &tuple, FLOW_OLD, 0);
}

/* Takes the tuple's own way, or else a free one, or else any. */
static __always_inline void remember_flow(struct flow_memo *memo, __u64 entry)
{
	__u64 chosen = bpf_get_prandom_u32();

	for (int way = 0; way < FLOW_MEMO_WAYS; way++) {
		if (memo->ways[way] >> 32 == entry >> 32) {
			chosen = way;
			break;
		}
		if (!memo->ways[way])
			chosen = way;
	}
	opaque(chosen);
	memo->ways[chosen % FLOW_MEMO_WAYS] = entry;
}

/* Any packet of a socket other than TCP's may be of another flow. */
static __always_inline void note_datagram(const struct __sk_buff *skb, __u64 cookie,
					  const struct tuple *tuple, enum flow_start start)
{
	__u64 hash = (__u64)tuple->sport << 32 | (__u64)tuple->dport << 16 | tuple->proto;
	struct subject subject;
	struct flow_memo *memo;
	__u64 entry, place;

	hash = mix(mix(hash * GOLDEN_RATIO, tuple->src[0]), tuple->dst[0]);
	if (tuple->ipv6)
		hash = mix(mix(hash, tuple->src[1]), tuple->dst[1]);
	place = (hash >> 48) % FLOW_MEMOS;
	memo = &memos.flows[place];
	entry = hash >> 16 << 32 | (__u32)cookie;
#pragma unroll
	for (int way = 0; way < FLOW_MEMO_WAYS; way++)
		if (memo->ways[way] == entry)
			return;
	remember_flow(memo, entry);
	subject = (struct subject){ cookie, address_of(skb->sk) };
	if (is_kernel_socket(subject.sk) || !can_be_seen(skb, subject.sk))
		return;
	mark_handover(tuple->dport);
	tell_flow(&subject, tuple, start, place);
}

#endif
