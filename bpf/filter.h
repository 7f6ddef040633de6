/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Shows a packet to the user's filter, which user/lib/filter/ translates and splices in. */
#ifndef IPRING_FILTER_H
#define IPRING_FILTER_H

/*
 * What a filter is shown. It lasts as long as capture(), so that no other variable shares its
 * stack: Linux 6.1 would walk the rest of the program again for each thing that is left there.
 */
struct filter_room {
	struct filter_view view;
	union {
		struct iphdr ip;
		__u64 start[FILTER_START_LEN / sizeof(__u64)];
	};
};

/* A later fragment has no ports, so the reader filters once the datagram is whole. */
static __always_inline bool left_to_reader(const struct iphdr *ip)
{
	return KEEPS(FRAGMENTS) && WANTS(FAMILY_IPV4) && is_fragment(ip);
}

static __always_inline bool ipv6_left_to_reader(const struct frame *frame)
{
	struct packet packet = { .frame = frame };

	if (!HAS_RARE(frame, KEEPS(FRAGMENTS)) || !WANTS(FAMILY_IPV6) || frame->type != TYPE_IPV6)
		return false;
	walk_ipv6(&packet, frame->network);
	return packet.fragment;
}

/* The bytes of the link header from offset on, with the first in the top of the number. */
static __always_inline __u64 link_bytes(const struct filter_view *view, __u64 offset)
{
	/* NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): NEEDS_ANY_BYTE has it filled */
	__u64 front = bpf_be64_to_cpu(*(const __u64 *)view->link);
	__u64 back = bpf_be64_to_cpu(*(const __u64 *)(view->link + 8));

	if (offset >= 8)
		return back << 8 * (offset - 8);
	return front << 8 * offset | back >> 1 >> (63 - 8 * offset);
}

/* Up to 4 bytes from anywhere in the untagged frame, as a number; negative past its end. */
static __always_inline __s64 load_any(const struct filter_view *view, __u64 offset, __u64 size,
				      const bool xdp)
{
	struct frame frame = { .ctx = view->ctx, .xdp = xdp };
	__u64 value = 0, last;
	__u8 bytes[4] = {};

	frame.length = frame_length(&frame);
	if (offset + size > view->length)
		return -1;
	if (offset < ETHER_LEN) {
		__u64 in_link = min(size, ETHER_LEN - offset);

		value = link_bytes(view, offset) >> (64 - 8 * in_link);
		offset += in_link;
		size -= in_link;
	}
	/* One comparison, which bounds the length from both sides for any verifier. */
	last = size - 1;
	opaque(last);
	if (last >= sizeof(bytes))
		return (__s64)value;
	if (frame_load(&frame, offset - ETHER_LEN + view->network, bytes, last + 1))
		return -1;
	return (__s64)(value << 8 * size |
		       (__u64)(bytes[0] << 24 | bytes[1] << 16 | bytes[2] << 8 | bytes[3]) << 32 >>
			       (64 - 8 * size));
}

/*
 * The second function is a stub. The loader finds it by its mark, and replaces it with the
 * translated filter, which may call the first.
 */
#define FILTER_FUNCTIONS(hook, xdp)                                                               \
	static __noinline __s64 load_any_##hook(const struct filter_view *view, __u64 offset,     \
						__u64 size)                                       \
	{                                                                                         \
		return load_any(view, offset, size, xdp);                                         \
	}                                                                                         \
	static __noinline __s64 run_filter_##hook(struct filter_view *view, const void *start,    \
						  __u64 family)                                   \
	{                                                                                         \
		__s64 unknown = FILTER_STUB_MARK;                                                 \
                                                                                                  \
		asm volatile("" : "+r"(unknown) : "r"(view), "r"(start), "r"(family) : "memory"); \
		return unknown < 0 ? unknown : load_any_##hook(view, unknown, unknown >> 8);      \
	}

FILTER_FUNCTIONS(tc, false)
FILTER_FUNCTIONS(xdp, true)

static __always_inline void view_metadata(struct filter_view *view, const struct frame *frame)
{
	view->metadata[META_DIRECTION] = frame->direction;
	view->metadata[META_IFINDEX] = frame_ifindex(frame);
	if (!(settings.filter_needs & NEEDS_VLAN))
		return;
	view->metadata[META_OUTER_VLAN] = frame->outer_vlan;
	view->metadata[META_INNER_VLAN] = frame->inner_vlan;
}

static __always_inline void view_bytes(const struct frame *frame, __u64 offset, __u64 *to)
{
	const __u64 *from = (const __u64 *)(linear_start(frame) + offset);

	if (likely((const __u8 *)(from + 2) <= linear_end(frame))) {
		to[0] = from[0];
		to[1] = from[1];
	} else {
		frame_load_padded(frame, offset, to, 2 * sizeof(*to));
	}
}

/* Walks the tags again, so that no other capture has to remember where they end. */
static __always_inline void view_encap(struct filter_view *view, struct frame frame)
{
	bool has_label;

	if (frame.ethernet) {
		frame.type = frame_u16(&frame, ETHER_ADDRS_LEN);
		frame.network = ETHER_LEN;
		step_over_vlan_tags(&frame);
	}
	view->metadata[META_PPPOE_SESSION] = META_NO_ENCAP;
	if (frame.type == TYPE_PPPOE && frame.network + PPPOE_SESSION_AT + 2 <= frame.length)
		view->metadata[META_PPPOE_SESSION] = frame_u32(&frame, frame.network) & 0xffff;
	has_label = IS_MPLS_TYPE(frame.type);
#pragma unroll
	for (int depth = 0; depth < META_LABELS_MAX; depth++, frame.network += MPLS_LABEL_LEN) {
		view->metadata[META_MPLS_LABEL + depth] = META_NO_ENCAP;
		if (has_label && frame.network + MPLS_LABEL_LEN <= frame.length) {
			__u64 entry = frame_u32(&frame, frame.network);

			view->metadata[META_MPLS_LABEL + depth] = entry >> MPLS_LABEL_SHIFT;
			has_label = !(entry & MPLS_BOTTOM);
		}
	}
}

static __always_inline void fill_view(struct filter_view *view, const struct frame *frame,
				      __u64 type)
{
	view->ctx = frame->ctx;
	view->network = frame->network;
	view->length = frame->length - frame->network + ETHER_LEN;
	if (settings.filter_needs & NEEDS_METADATA & ~(1 << META_ETHERTYPE))
		view_metadata(view, frame);
	if (settings.filter_needs & (NEEDS_LINK | NEEDS_ANY_BYTE)) {
		if (frame->ethernet)
			view_bytes(frame, 0, (__u64 *)view->link);
		else
			__builtin_memset(view->link, 0, sizeof(view->link));
		*(__be16 *)(view->link + ETHER_ADDRS_LEN) = bpf_htons(type);
	}
}

static __always_inline void view_transport(struct filter_view *view, const struct frame *frame,
					   const struct iphdr *ip)
{
	if (settings.filter_needs & NEEDS_TRANSPORT) {
		__u64 transport = frame->network + ip_header_len(ip->version_ihl);

		view->transport_len = (__s64)(frame->length - transport);
		view_bytes(frame, transport, (__u64 *)view->transport);
	}
}

static __always_inline bool run_filter(struct filter_view *view, const void *start,
				       enum family family, const bool xdp)
{
	/* Negative is no match. */
	return (xdp ? run_filter_xdp(view, start, family) : run_filter_tc(view, start, family)) >=
	       0;
}

/* Never written, which the verifier cannot know. */
__u64 unknown_zero;

/* Leaves the bytes as they are, and the verifier with no knowledge of them. */
static __always_inline void hide_from_verifier(void *bytes, const __u64 len)
{
	__u64 *words = bytes, zero = ONCE(unknown_zero);

	asm volatile("" : : "r"(words) : "memory");
#pragma unroll
	for (__u64 i = 0; i < len / sizeof(*words); i++)
		words[i] ^= zero;
}

/*
 * The verifier walks the filter once for each state that it is called in, and there are dozens:
 * tags or none, linear bytes or not, and so on. So the filter gets copies that look the same
 * whichever way they were made, and is walked once for each family.
 */
static __always_inline bool ipv4_matches(struct filter_room *room, const struct frame *frame)
{
	const __u64 ip_len = (sizeof(room->ip) + 7) & ~7UL;
	const struct iphdr *ip;

	__builtin_memset(room->start, 0, ip_len);
	ip = frame_ip(frame, &room->ip);
	if (left_to_reader(ip))
		return true;
	view_transport(&room->view, frame, ip);
	room->ip = *ip;
	hide_from_verifier(&room->view, __builtin_offsetof(struct filter_view, ctx));
	hide_from_verifier(room->start, ip_len);
	return run_filter(&room->view, &room->ip, FAMILY_IPV4, frame->xdp);
}

static __always_inline bool other_family_matches(struct filter_room *room,
						 const struct frame *frame)
{
	struct filter_view *view = &room->view;
	__u64 *start = room->start;

	frame_load_padded(frame, frame->network, start, sizeof(room->start));
	view->metadata[META_ETHERTYPE] = frame->type;
	hide_from_verifier(view, __builtin_offsetof(struct filter_view, ctx));
	hide_from_verifier(start, sizeof(room->start));
	if (frame->type == TYPE_IPV6)
		return run_filter(view, start, FAMILY_IPV6, frame->xdp);
	return run_filter(view, start, FAMILY_OTHER, frame->xdp);
}

/* Also for a family that is not wanted, since only what matches counts as passed over. */
static __always_inline bool filter_matches(struct filter_room *room, struct frame frame)
{
	walk_link(&frame);
	if (ipv6_left_to_reader(&frame))
		return true;
	room->view = (struct filter_view){};
	fill_view(&room->view, &frame, frame.type);
	if (settings.filter_needs & NEEDS_ENCAP)
		view_encap(&room->view, frame);
	return frame.type == TYPE_IPV4 ? ipv4_matches(room, &frame) :
					 other_family_matches(room, &frame);
}

/*
 * A call costs a third of what a whole capture does, so the loader replaces the marked instruction
 * with a short filter itself, which takes the context in r4. Returns an enum inline_verdict. The
 * stub's own value is negative, so that the verifier has little to walk in a program that only
 * serves the loader as a pattern.
 */
static __always_inline __s64 run_inline_filter(const struct frame *frame)
{
	__s64 verdict;

	asm volatile("r4 = %[ctx]; r0 = %[mark]; %[verdict] = r0"
		     : [verdict] "=r"(verdict)
		     : [ctx] "r"(frame->ctx), [mark] "i"(INLINE_STUB_MARK)
		     : "r0", "r1", "r2", "r3", "r4", "r7");
	return verdict;
}

#endif
