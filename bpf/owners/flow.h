/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Emits flow events: of which flows a socket is an end. */
#ifndef IPRING_FLOW_H
#define IPRING_FLOW_H

#define TRANSPORT_START_LEN 8

/* at is an IP header. Returns where the transport's begins. */
static __always_inline const __u8 *read_network(const __u8 *at, const __u8 *end,
						struct tuple *tuple)
{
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

static __always_inline bool read_ports(const __u8 *transport, const __u8 *end, struct tuple *tuple)
{
	const __be16 *words = (const __be16 *)transport;

	if (unlikely(transport + TRANSPORT_START_LEN > end))
		return false;
	if (likely(tuple->proto == IPPROTO_UDP || tuple->proto == IPPROTO_TCP)) {
		tuple->sport = bpf_ntohs(words[0]);
		tuple->dport = bpf_ntohs(words[1]);
		return true;
	}
	tuple->sport = tuple->dport = bpf_ntohs(words[2]);
	return IS_ECHO_REQUEST(tuple->proto, transport[0]);
}

/* A packet at a socket begins with IP, and its headers are linear. */
static __always_inline bool read_tuple(const struct __sk_buff *skb, struct tuple *tuple)
{
	const __u8 *end = CONTEXT_POINTER(skb, data_end);

	return read_ports(read_network(CONTEXT_POINTER(skb, data), end, tuple), end, tuple);
}

static __always_inline bool has_tcp_data(const struct __sk_buff *skb)
{
	const __u8 *start = CONTEXT_POINTER(skb, data), *end = CONTEXT_POINTER(skb, data_end);
	struct tuple tuple;
	const __u8 *tcp = read_network(start, end, &tuple);
	__u8 words;

	if (tuple.proto != IPPROTO_TCP || tcp + TCP_FLAGS_AT > end)
		return false;
	words = tcp[TCP_FLAGS_AT - 1] >> 4;
	return skb->len > tcp - start + words * 4L;
}

/* A packet on any other interface may go on to a watched one, through a bridge or a tunnel. */
static __always_inline bool is_never_captured(__u32 ifindex)
{
	return !scope.watches_loopback && ifindex == LOOPBACK_IFINDEX;
}

static __always_inline __u32 netns_of_device(const struct net_device *device)
{
	return BPF_CORE_READ(device, nd_net.net, net_cookie);
}

/* A veth's private data follows the device, and begins with its peer. */
static __always_inline const struct net_device *peer_of(const struct net_device *device)
{
	const __u64 size = bpf_core_type_size(struct net_device) + NET_DEVICE_ALIGNMENT - 1;
	const struct net_device *peer;

	bpf_probe_read_kernel(&peer, sizeof(void *),
			      (const __u8 *)device + (size & -NET_DEVICE_ALIGNMENT));
	return peer;
}

/* The device itself if it is in the watched namespace, or else its peer there. 0 for neither. */
static __always_inline __u32 link_of(const struct net_device *device)
{
	const struct net_device *peer;

	if (netns_of_device(device) == scope.netns)
		return BPF_CORE_READ(device, ifindex);
	peer = peer_of(device);
	if (peer_of(peer) != device || netns_of_device(peer) != scope.netns)
		return 0;
	return BPF_CORE_READ(peer, ifindex);
}

/* packet may be NULL, and so may sk for FLOW_ENDED. */
static __noinline int emit_flow(const struct sock *sk, const struct sk_buff *packet,
				const struct tuple *tuple, enum flow_start start, bool member)
{
	const struct net_device *device = packet ? BPF_CORE_READ(packet, dev) : NULL;
	const __u32 netns = sk ? netns_of(sk) : netns_of_device(device);
	struct flow_event *event;

	/* Another namespace's loopback is never captured, and its tuples could collide with ours.
	 */
	if (netns != scope.netns && device && BPF_CORE_READ(device, ifindex) == LOOPBACK_IFINDEX)
		return 0;
	event = reserve_event(sizeof(*event), EVENT_FLOW, start);
	if (!event)
		return 0;
	event->tuple = *tuple;
	event->netns = netns;
	event->link = device ? link_of(device) : 0;
	event->member = member;
	submit_event_about(&event->head, sk);
	return 0;
}

/*
 * A subflow of Multipath TCP stands for the socket that the process has. Returns false while it has
 * none, before accept().
 */
static __always_inline bool emit_connection(const struct __sk_buff *skb, const struct tuple *tuple,
					    enum flow_start start)
{
	const struct sock *sk = address_of(skb->sk);
	const struct socket *socket = BPF_CORE_READ(sk, sk_socket);
	const bool subflow = is_kernel_socket(sk);

	if (socket && subflow)
		sk = BPF_CORE_READ(socket, sk) ?: sk;
	emit_flow(sk, address_of(skb), tuple, start, false);
	return socket || !subflow;
}

/* For a connection that may send no packet for a long time. */
static __always_inline void emit_old_connection(const struct sock *connection)
{
	const struct sock_common *sk = &connection->__sk_common;
	struct tuple tuple = { .sport = BPF_CORE_READ(sk, skc_num),
			       .dport = bpf_ntohs(BPF_CORE_READ(sk, skc_dport)),
			       .proto = IPPROTO_TCP };

	if (!tuple.dport || BPF_CORE_READ(sk, skc_state) == TCP_CLOSE || !is_in_scope(connection))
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
	emit_flow(connection, NULL, &tuple, FLOW_OLD, false);
}

/* The parts of a way in the dedup cache, from the low bits up: lease, cookie and hash. */
#define WAY_COOKIE_AT 16
#define WAY_HASH_AT   38

static __always_inline __u64 hash_of_flow(const struct tuple *tuple, __u64 seed)
{
	__u64 hash = (__u64)tuple->sport << 32 | (__u64)tuple->dport << 16 | tuple->proto;

	hash = mix(mix(hash * GOLDEN_RATIO + seed, tuple->src[0]), tuple->dst[0]);
	return tuple->ipv6 ? mix(mix(hash, tuple->src[1]), tuple->dst[1]) : hash;
}

static __always_inline __u64 *ways_of(__u64 hash)
{
	return dedup.flows[(hash >> 48) % DEDUP_FLOWS].ways;
}

static __always_inline __u64 way_for(__u64 hash, __u64 cookie, __u16 lease)
{
	return hash >> 22 << WAY_HASH_AT | (cookie << WAY_COOKIE_AT) % (1ULL << WAY_HASH_AT) |
	       lease;
}

/* Takes the tuple's own way, or else one of another lease, or else any. Returns what it had. */
static __always_inline __u64 replace_way(__u64 *ways, __u64 entry)
{
	__u64 chosen = bpf_get_prandom_u32(), earlier;

	for (int way = 0; way < DEDUP_FLOW_WAYS; way++) {
		if (!((ways[way] ^ entry) >> WAY_HASH_AT)) {
			chosen = way;
			break;
		}
		if (!ways[way] ||
		    ((__u16)ways[way] != (__u16)entry && ways[chosen % DEDUP_FLOW_WAYS]))
			chosen = way;
	}
	opaque(chosen);
	earlier = ways[chosen % DEDUP_FLOW_WAYS];
	ways[chosen % DEDUP_FLOW_WAYS] = entry;
	return earlier;
}

/* Any packet of a socket other than TCP's may be of another flow. Members each have their own. */
static __always_inline void note_datagram(const struct __sk_buff *skb, __u64 cookie,
					  const struct tuple *tuple, enum flow_start start)
{
	const bool member = start == FLOW_RECEIVED && skb->pkt_type != PACKET_TO_HOST;
	const __u64 hash = hash_of_flow(tuple, member ? cookie : 0);
	const __u64 entry = way_for(hash, cookie, bpf_ktime_get_coarse_ns() >> LEASE_BITS);
	__u64 *ways = ways_of(hash);
	const struct sock *sk;

#pragma unroll
	for (int way = 0; way < DEDUP_FLOW_WAYS; way++)
		if (ways[way] == entry)
			return;
	if ((replace_way(ways, entry) ^ entry) >> WAY_COOKIE_AT)
		note_owner_change(tuple->dport);
	sk = address_of(skb->sk);
	if (!is_kernel_socket(sk))
		emit_flow(sk, address_of(skb), tuple, start, member);
}

/* Ends the flow of a datagram that found no socket, if the hooks have reported that flow. */
static __always_inline void note_refusal(const struct sk_buff *packet)
{
	const __u8 *head = BPF_CORE_READ(packet, head);
	__u64 ip[IPV6_LEN / sizeof(__u64)], hash, *ways;
	struct tuple tuple = { .proto = IPPROTO_UDP };
	const struct iphdr *ipv4 = (const void *)ip;
	__be16 ports[2];

	bpf_probe_read_kernel(ip, sizeof(ip), head + BPF_CORE_READ(packet, network_header));
	bpf_probe_read_kernel(ports, sizeof(ports), head + BPF_CORE_READ(packet, transport_header));
	if (ipv4->version_ihl >> 4 == 4 && ipv4->protocol == IPPROTO_UDP) {
		tuple.src[0] = address_word(ipv4->daddr);
		tuple.dst[0] = address_word(ipv4->saddr);
	} else if (ipv4->version_ihl >> 4 == 6 &&
		   ((__u8 *)ip)[IPV6_NEXT_HEADER_AT] != IPPROTO_TCP) {
		tuple = (struct tuple){ .src = { ip[3], ip[4] },
					.dst = { ip[1], ip[2] },
					.proto = IPPROTO_UDP,
					.ipv6 = true };
	} else {
		return;
	}
	tuple.sport = bpf_ntohs(ports[1]);
	tuple.dport = bpf_ntohs(ports[0]);
	hash = hash_of_flow(&tuple, 0);
	ways = ways_of(hash);
#pragma unroll
	for (int way = 0; way < DEDUP_FLOW_WAYS; way++) {
		if ((ways[way] ^ way_for(hash, 0, 0)) >> WAY_HASH_AT)
			continue;
		ways[way] = 0;
		note_owner_change(tuple.dport);
		emit_flow(NULL, packet, &tuple, FLOW_ENDED, false);
		return;
	}
}

#endif
