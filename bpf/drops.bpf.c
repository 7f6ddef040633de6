// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * Records the packets that the kernel discards. It shares the ring and control with ipring.bpf.c,
 * but is an object of its own, since it needs the kernel's inner types.
 */
#include "vmlinux.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "drops/kernel.h"
#include "idioms.h"
#include "settings.h"

const volatile struct settings settings;
const volatile struct drop_settings drop_settings;

#include "cpu_buffer.h"

#define IPV4_PROTOCOL_AT 9

char LICENSE[] SEC("license") = "Dual BSD/GPL";

/* Not in .bss, which is the other object's. */
struct function_query query SEC(".data");

/*
 * This may interrupt a hook in the middle of a record, or be interrupted by one, so each CPU has a
 * second buffer for it. The kernel never lets it interrupt itself.
 */
static __always_inline __u32 own_buffer_number(void)
{
	return drop_settings.first_buffer + bpf_get_smp_processor_id();
}

/* Where a packet was when it was discarded. */
struct place {
	__u32 netns; /* 0 if that is not known */
	__u32 ifindex;
	__u8 direction;
	bool at_socket; /* it came in, and had left its device for a socket */
};

static __always_inline __u32 netns_of_socket(const struct sock *sk)
{
	return sk ? BPF_CORE_READ(sk, __sk_common.skc_net.net, ns.inum) : 0;
}

/*
 * A packet has no device until it is about to be sent, and none once it has reached a socket. The
 * field may then hold anything, which leads to no namespace.
 */
static __always_inline struct place place_of(const struct sk_buff *skb, const struct sock *socket,
					     __u32 reason)
{
	const struct dst_entry *route = (void *)(skb->_skb_refdst & ~(__u64)SKB_DST_NOREF);
	const struct net_device *device = skb->dev;
	const __u32 came_in_on = skb->skb_iif;
	struct place place = { .netns = device ? device->nd_net.net->ns.inum : 0 };

	if (likely(place.netns)) {
		place.ifindex = device->ifindex;
		place.direction = place.ifindex == came_in_on ? RECORD_IN : RECORD_OUT;
		return place;
	}
	place.at_socket = came_in_on;
	place.direction = came_in_on ? RECORD_IN : RECORD_OUT;
	place.ifindex = came_in_on ?: NO_IFINDEX;
	if (route) {
		const struct net_device *way_out = BPF_CORE_READ(route, dev);

		place.netns = BPF_CORE_READ(way_out, nd_net.net, ns.inum);
		if (place.netns && !came_in_on)
			place.ifindex = BPF_CORE_READ(way_out, ifindex);
	}
	if (!place.netns)
		place.netns = netns_of_socket(socket);
	/* A long datagram is checked only when it is read, and then only its reader tells. */
	if (!place.netns && reason == drop_settings.udp_checksum) {
		const struct task_struct *reader = (void *)bpf_get_current_task();

		place.netns = BPF_CORE_READ(reader, nsproxy, net_ns, ns.inum);
	}
	return place;
}

static __always_inline __u8 protocol_of(const __u8 *ip, __u64 type)
{
	if (family_of_type(type) == FAMILY_OTHER)
		return 0;
	return type == TYPE_IPV4 ? ip[IPV4_PROTOCOL_AT] : ip[IPV6_NEXT_HEADER_AT];
}

/* IP steps over its header when it hands a packet to this host's TCP. */
static __always_inline bool has_reached_tcp(const struct sk_buff *skb)
{
	const __u8 *header = skb->head + skb->network_header;
	__u8 ip[IPV4_PROTOCOL_AT + 1];

	return skb->data > header && !bpf_probe_read_kernel(ip, sizeof(ip), header) &&
	       protocol_of(ip, bpf_ntohs(skb->protocol)) == IPPROTO_TCP;
}

static __always_inline bool is_routine(const struct sk_buff *skb, __u32 reason, bool at_socket)
{
	/* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): the macro has every size */
	const __u8 role = BPF_CORE_READ_BITFIELD(skb, pkt_type);
	__u64 index = reason;

	/* Only the copy that a capture program gets of a sent packet is marked so. */
	if (role == PACKET_OUTGOING)
		return true;
	/*
	 * Where no reason is given: what a closing socket has left unread, a group's traffic, or
	 * a segment that TCP has acted on without a full socket, such as a connection's last FIN.
	 */
	if (reason == drop_settings.unspecified)
		return at_socket || role == PACKET_BROADCAST || role == PACKET_MULTICAST ||
		       has_reached_tcp(skb);
	/* Neighbours that have IPv6 announce themselves to hosts that have not, or do not listen.
	 */
	if (reason == drop_settings.ipv6_off || reason == drop_settings.no_route)
		return role == PACKET_MULTICAST;
	opaque(index);
	return index < CORE_REASONS_MAX && drop_settings.routine[index];
}

static __always_inline bool is_plain(const __u8 *ip, __u64 type)
{
	const __u8 protocol = protocol_of(ip, type);

	return protocol == IPPROTO_TCP || protocol == IPPROTO_UDP;
}

static __always_inline __u16 segments_of(const struct sk_buff *skb)
{
	const struct skb_shared_info *shared = (void *)(skb->head + skb->end);

	return skb->data_len ? BPF_CORE_READ(shared, gso_segs) : 0;
}

/* Copies from the linear part, the only one within reach. The reader cuts off what is too much. */
static __always_inline void fill(struct record *record, const struct sk_buff *skb, __u64 type)
{
	const __u64 room = settings.batched_max + sizeof(struct metadata) - sizeof(struct discard);
	const __u64 network = skb->network_header;
	const bool keeps_link = (drop_settings.keep_link || family_of_type(type) == FAMILY_OTHER) &&
				skb->mac_header + ETHER_LEN == network;
	const __u64 link_len = keeps_link ? ETHER_LEN : 0;
	const __u8 *from = skb->head + network - link_len;
	const __u64 linear = skb->tail - network + link_len;
	__u8 *to = (__u8 *)(record + 1) + sizeof(struct discard);
	__u64 len = min(linear, drop_settings.plain_max);

	opaque(len);
	if (len > room || bpf_probe_read_kernel(to, len, from))
		len = 0;
	if (len && len < linear && len < room && !is_plain(to + link_len, type)) {
		len = min(linear, room);
		opaque(len);
		if (len > room || bpf_probe_read_kernel(to, len, from))
			len = 0;
	}
	record->length = sizeof(struct discard) + len;
	record->link_len = len ? link_len : 0;
	record->wire_len = skb->tail - network + skb->data_len;
	record->segments = segments_of(skb);
}

static __always_inline void store(const struct sk_buff *skb, const struct discard *discard,
				  const struct place *place)
{
	struct cpu_buffer *buffer = own_buffer();
	__u64 position, offset;

	if (!buffer)
		return;
	position = ONCE(buffer->state);
	if (!claim(buffer, position, true)) {
		count_drop(buffer, place->ifindex);
		return;
	}
	if (unlikely(!ONCE(control.enabled))) {
		publish(buffer, position);
		return;
	}
	if (unlikely(POSITION_OFFSET(position) >= settings.batch_limit))
		flush(buffer, &position);
	offset = POSITION_OFFSET(position) & ~7ULL;
	opaque(offset);
	if (likely(offset < settings.batch_limit)) {
		struct record *record = (struct record *)(buffer->batch.records + offset);

		record->boot_ns = packet_time(buffer);
		record->ifindex = place->ifindex;
		record->type = RECORD_TYPE(RECORD_DISCARDED, place->direction);
		*(struct discard *)(record + 1) = *discard;
		fill(record, skb, discard->type);
		position += RECORD_SIZE(record->length);
	} else {
		count_drop(buffer, place->ifindex);
	}
	publish(buffer, position);
	if (unlikely(ONCE(control.request.wake) == WAKE_ON_PACKET))
		wake_reader();
}

/* It runs for every buffer that the machine frees unsent or unread, whether a packet's or not. */
SEC("tp_btf/kfree_skb") int ipring_drops(__u64 *arguments)
{
	const struct sk_buff *skb = (const struct sk_buff *)arguments[0];
	struct discard discard = { .location = arguments[1],
				   .reason = arguments[2],
				   .type = bpf_ntohs(skb->protocol) };
	const struct sock *receiver = NULL, *socket;
	struct place place;

	if (!discard.type || !(settings.families & 1 << family_of_type(discard.type)) ||
	    skb->network_header >= skb->tail)
		return 0;
	if (bpf_core_field_exists(((struct trace_event_raw_kfree_skb *)0)->rx_sk))
		receiver = (const struct sock *)ONCE(arguments[3]);
	/* A raw socket gets only a copy. */
	if (receiver && receiver->sk_type == SOCK_RAW)
		return 0;
	socket = receiver ?: skb->sk;
	place = place_of(skb, socket, discard.reason);
	if (place.netns != drop_settings.netns ||
	    !(drop_settings.directions & 1 << place.direction) ||
	    is_routine(skb, discard.reason, place.at_socket))
		return 0;
	discard.socket = (__u64)socket;
	if (settings.owners && socket)
		discard.cookie = BPF_CORE_READ(socket, __sk_common.skc_cookie.counter);
	store(skb, &discard, &place);
	return 0;
}

/* The reader runs this once for each place. It is quicker than /proc/kallsyms, and never hidden. */
SEC("socket") int ipring_function(struct __sk_buff *skb __attribute__((unused)))
{
	static const char format[] = "%ps";

	bpf_snprintf(query.name, sizeof(query.name), format, &query.address, sizeof(query.address));
	return 0;
}
