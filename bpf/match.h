/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Shows a packet to the user's filter, which user/lib/filter/ translates and splices in. */
#ifndef IPRING_MATCH_H
#define IPRING_MATCH_H

/* Up to 4 bytes from anywhere in the untagged frame, as a number; negative past its end. */
static __always_inline __s64 load_any(const struct filter_view *view, __u64 offset, __u64 size,
				      const bool xdp)
{
	struct frame frame = { .ctx = view->ctx, .xdp = xdp };
	__u64 value = 0;
	__u8 bytes[4] = {};

	frame.length = frame_length(&frame);
	if (offset + size > view->length)
		return -1;
#pragma nounroll
	for (; offset < ETHER_LEN && size; size--) {
		__u64 at = offset++;

		opaque(at);
		value = value << 8 | view->link[at & (sizeof(view->link) - 1)];
	}
	opaque(size);
	if (!size || size > sizeof(bytes))
		return (__s64)value;
	if (frame_load(&frame, offset - ETHER_LEN + view->network, bytes, size))
		return -1;
	return (__s64)(value << 8 * size |
		       (__u64)(bytes[0] << 24 | bytes[1] << 16 | bytes[2] << 8 | bytes[3]) << 32 >>
			       (64 - 8 * size));
}

/*
 * The only functions that are not inlined, so each program ends with its pair. The loader replaces
 * the second with the translated filter, which may call the first.
 */
#define FILTER_FUNCTIONS(hook, xdp)                                                           \
	static __noinline __s64 load_any_##hook(const struct filter_view *view, __u64 offset, \
						__u64 size)                                   \
	{                                                                                     \
		return load_any(view, offset, size, xdp);                                     \
	}                                                                                     \
	static __noinline __s64 run_filter_##hook(struct filter_view *view,                   \
						  const struct iphdr *ip)                     \
	{                                                                                     \
		__s64 unknown = -1;                                                           \
                                                                                              \
		asm volatile("" : "+r"(unknown) : "r"(view), "r"(ip) : "memory");             \
		return unknown < 0 ? unknown : load_any_##hook(view, unknown, unknown >> 8);  \
	}

FILTER_FUNCTIONS(tc, false)
FILTER_FUNCTIONS(xdp, true)

static __always_inline __u32 inline_vlan(const struct frame *frame, const __u64 nth)
{
	__u64 offset = ETHER_LEN + nth * VLAN_TAG_LEN;

	if (!frame->ethernet || frame->network <= offset)
		return FACT_NO_VLAN;
	return frame_u16(frame, offset) & VLAN_ID_MASK;
}

static __always_inline void view_facts(struct filter_view *view, const struct frame *frame)
{
	view->facts[FACT_DIRECTION] = frame->direction;
	view->facts[FACT_IFINDEX] = frame_ifindex(frame);
	if (!(settings.filter_needs & NEEDS_VLAN))
		return;
	if (frame->meta_tag) {
		view->facts[FACT_OUTER_VLAN] = bpf_ntohl(frame->meta_tag) & VLAN_ID_MASK;
		view->facts[FACT_INNER_VLAN] = inline_vlan(frame, 0);
	} else {
		view->facts[FACT_OUTER_VLAN] = inline_vlan(frame, 0);
		view->facts[FACT_INNER_VLAN] = inline_vlan(frame, 1);
	}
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

static __always_inline bool matches(const struct frame *frame, const struct iphdr *ip)
{
	struct filter_view view;

	view.ctx = frame->ctx;
	view.network = frame->network;
	view.length = frame->length - frame->network + ETHER_LEN;
	if (settings.filter_needs & NEEDS_FACTS)
		view_facts(&view, frame);
	if (settings.filter_needs & (NEEDS_LINK | NEEDS_ANY_BYTE)) {
		if (frame->ethernet)
			view_bytes(frame, 0, (__u64 *)view.link);
		else
			__builtin_memset(view.link, 0, sizeof(view.link));
		*(__be16 *)(view.link + ETHER_ADDRS_LEN) = bpf_htons(ETH_P_IP);
	}
	if (settings.filter_needs & NEEDS_TRANSPORT) {
		__u64 transport = frame->network + ip_header_len(ip->version_ihl);

		view.transport_len = (__s64)(frame->length - transport);
		view_bytes(frame, transport, (__u64 *)view.transport);
	}
	/* Negative is no match. */
	return (frame->xdp ? run_filter_xdp(&view, ip) : run_filter_tc(&view, ip)) >= 0;
}

#endif
