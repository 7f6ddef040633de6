/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Reads a frame at tc or XDP without ever changing it, and finds its IPv4 header. */
#ifndef IPRING_FRAME_H
#define IPRING_FRAME_H

#define ETH_P_IP       0x0800
#define OTHER_LINK_MAX 96
#define XDP_PIECE      0xff00
#define likely(test)   __builtin_expect(!!(test), 1)
#define unlikely(test) __builtin_expect(!!(test), 0)
#define min(a, b)      ((a) < (b) ? (a) : (b))
#define max(a, b)      ((a) > (b) ? (a) : (b))
#define ONCE(variable) (*(volatile typeof(variable) *)&(variable))
/*
 * Hides a value's origin from the compiler. Otherwise it may check the bounds of one copy and use
 * another, whose bounds the verifier does not know.
 */
#define opaque(variable) asm volatile("" : "+r"(variable))

struct frame {
	void *ctx;
	bool xdp;
	bool ethernet;
	__u8 direction;
	__u64 length;
	__u64 network;	/* offset of the IP header */
	__u32 meta_tag; /* a VLAN tag that the kernel holds beside the bytes, as on the wire */
	__u32 outer_vlan, inner_vlan; /* ids, or FACT_NO_VLAN; only for a filter that asks */
};

#define SKB(frame) ((struct __sk_buff *)(frame)->ctx)
#define XDP(frame) ((struct xdp_md *)(frame)->ctx)

/* In assembly, since the compiler may otherwise spill or narrow what it takes for an integer. */
#define CONTEXT_POINTER(ctx, field)                                                       \
	({                                                                                \
		const __u8 *pointer;                                                      \
		asm volatile("%0 = *(u32 *)(%1 + %2)"                                     \
			     : "=r"(pointer)                                              \
			     : "r"(ctx), "i"(__builtin_offsetof(typeof(*(ctx)), field))); \
		pointer;                                                                  \
	})

static __always_inline const __u8 *linear_start(const struct frame *frame)
{
	return frame->xdp ? CONTEXT_POINTER(XDP(frame), data) : CONTEXT_POINTER(SKB(frame), data);
}

static __always_inline const __u8 *linear_end(const struct frame *frame)
{
	return frame->xdp ? CONTEXT_POINTER(XDP(frame), data_end) :
			    CONTEXT_POINTER(SKB(frame), data_end);
}

static __always_inline __u32 frame_ifindex(const struct frame *frame)
{
	return frame->xdp ? XDP(frame)->ingress_ifindex : SKB(frame)->ifindex;
}

static __always_inline long frame_load(const struct frame *frame, __u64 offset, void *to, __u64 len)
{
	if (!frame->xdp)
		return bpf_skb_load_bytes(frame->ctx, offset, to, len);
	if (settings.xdp_frags)
		return bpf_xdp_load_bytes(frame->ctx, offset, to, len);
	/* Before Linux 5.18 an XDP frame is one buffer, and only this helper copies any length. */
	if (offset + len > frame->length)
		return -1;
	return bpf_probe_read_kernel(to, len, linear_start(frame) + (offset & 0x7fff));
}

/*
 * For a whole frame, of at most limit bytes. XDP's helper takes no offset or length above 65,535.
 * Two pieces cover any frame that has several buffers; the kernel makes a longer one linear.
 */
static __always_inline long frame_load_long(const struct frame *frame, __u64 offset, __u8 *to,
					    __u64 len, const __u64 limit)
{
	__u64 rest = len - XDP_PIECE - 1;

	if (!frame->xdp || !settings.xdp_frags || limit <= XDP_PIECE || len <= XDP_PIECE)
		return frame_load(frame, offset, to, len);
	opaque(rest);
	if (rest >= limit - XDP_PIECE || frame_load(frame, offset, to, XDP_PIECE))
		return -1;
	offset += XDP_PIECE;
	if (rest < XDP_PIECE)
		return frame_load(frame, offset, to + XDP_PIECE, rest + 1);
	if (frame->length != (__u64)(linear_end(frame) - linear_start(frame)))
		return -1;
	return bpf_probe_read_kernel(to + XDP_PIECE, rest + 1,
				     linear_start(frame) + (offset & 0xffff));
}

/* Points at len bytes of the frame, in place if they are linear, else in spare. */
static __always_inline const void *frame_peek(const struct frame *frame, __u64 offset, void *spare,
					      const __u64 len)
{
	const __u8 *bytes = linear_start(frame) + offset;

	if (likely(bytes + len <= linear_end(frame)))
		return bytes;
	return frame_load(frame, offset, spare, len) ? NULL : spare;
}

/* The 16 bits at offset, or 0 past the end. */
static __always_inline __u64 frame_u16(const struct frame *frame, __u64 offset)
{
	__be16 spare = 0;
	const __be16 *value = frame_peek(frame, offset, &spare, sizeof(spare));

	return value ? bpf_ntohs(*value) : 0;
}

static __always_inline void note_vlan(struct frame *frame, bool outer, __u32 tag)
{
	if (outer)
		frame->outer_vlan = tag & VLAN_ID_MASK;
	else
		frame->inner_vlan = tag & VLAN_ID_MASK;
}

/* The one walk over VLAN tags. A tag that the kernel has taken out of the bytes is the outermost.
 */
static __always_inline bool find_ipv4_in_ethernet(struct frame *frame)
{
	__u64 type = frame_u16(frame, ETHER_ADDRS_LEN);

	frame->network = ETHER_LEN;
	if (!frame->xdp && unlikely(SKB(frame)->vlan_present)) {
		__u32 tag = bpf_ntohs(SKB(frame)->vlan_proto) << 16 | SKB(frame)->vlan_tci;

		frame->meta_tag = bpf_htonl(tag);
		note_vlan(frame, true, tag);
	}
	if (likely(type == ETH_P_IP))
		return true;

#pragma unroll
	for (int tag = 1; tag <= VLAN_TAGS_MAX; tag++) {
		if (!IS_VLAN_TYPE(type) || (tag == VLAN_TAGS_MAX && frame->meta_tag))
			return false;
		if (settings.filter_needs & NEEDS_VLAN)
			note_vlan(frame, tag == 1 && !frame->meta_tag,
				  frame_u16(frame, frame->network));
		frame->network += VLAN_TAG_LEN;
		type = frame_u16(frame, frame->network - 2);
		if (type == ETH_P_IP)
			return true;
	}
	return false;
}

/*
 * Most other devices have no link header, but multipoint GRE and InfiniBand do, and xfrm and vti
 * keep that of the device beneath. The kernel will copy from its network header without telling the
 * offset, so look for where that copy came from.
 */
static __always_inline bool find_ipv4_in_other_link(struct frame *frame)
{
	__u64 header[2], candidate[2];

	if (SKB(frame)->protocol != bpf_htons(ETH_P_IP))
		return false;
	if (bpf_skb_load_bytes_relative(frame->ctx, 0, header, sizeof(header), BPF_HDR_START_NET))
		return true;
#pragma nounroll
	for (__u64 offset = 0; offset <= OTHER_LINK_MAX; offset += 2) {
		if (frame_load(frame, offset, candidate, sizeof(candidate)))
			break;
		if (candidate[0] == header[0] && candidate[1] == header[1]) {
			/*
			 * Pass the offset through the stack, so that the verifier forgets its
			 * value. Otherwise it checks the rest of the program once for each offset.
			 */
			ONCE(((__u8 *)candidate)[1]) = offset;
			frame->network = ONCE(((__u8 *)candidate)[1]);
			break;
		}
	}
	return true;
}

static __always_inline __u64 frame_length(const struct frame *frame)
{
	if (!frame->xdp)
		return SKB(frame)->len;
	if (settings.xdp_frags)
		return bpf_xdp_get_buff_len(frame->ctx);
	return linear_end(frame) - linear_start(frame);
}

static __always_inline bool find_ipv4(struct frame *frame)
{
	frame->length = frame_length(frame);
	frame->outer_vlan = frame->inner_vlan = FACT_NO_VLAN;
	return frame->ethernet ? find_ipv4_in_ethernet(frame) : find_ipv4_in_other_link(frame);
}

/* Whether the link header, which find_ipv4() has walked, has VLAN tags. */
static __always_inline bool is_tagged(const struct frame *frame)
{
	return frame->meta_tag || frame->network != ETHER_LEN;
}

/* The link header's length as on the wire, with every tag in place. */
static __always_inline __u64 link_header_len(const struct frame *frame)
{
	return frame->network + (frame->meta_tag ? VLAN_TAG_LEN : 0);
}

/* Copies size bytes from offset; past the end of the frame, zeros. */
static __always_inline void frame_load_padded(const struct frame *frame, __u64 offset, void *to,
					      const __u64 size)
{
	__u64 len = min(frame->length - offset, size) - 1;

	__builtin_memset(__builtin_assume_aligned(to, 4), 0, size);
	opaque(len);
	if (len < size)
		frame_load(frame, offset, to, len + 1);
}

/* The fixed part of the IP header. */
static __always_inline const struct iphdr *frame_ip(const struct frame *frame, struct iphdr *spare)
{
	const __u8 *bytes = linear_start(frame) + frame->network;

	if (likely(bytes + sizeof(*spare) <= linear_end(frame)))
		return (const struct iphdr *)bytes;
	frame_load_padded(frame, frame->network, spare, sizeof(*spare));
	return spare;
}

static __always_inline bool is_fragment(const struct iphdr *ip)
{
	return ip->frag_off & bpf_htons(IPV4_MORE | IPV4_OFFSET);
}

static __always_inline __u64 ip_header_len(__u64 version_ihl)
{
	return (version_ihl & 0xf) * 4;
}

#endif
