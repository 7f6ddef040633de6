/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Reads a frame at tc or XDP without ever changing it. */
#ifndef IPRING_FRAME_H
#define IPRING_FRAME_H

#include "idioms.h"

#define XDP_PIECE 0xff00

struct frame {
	void *ctx;
	bool xdp;
	bool ethernet;
	bool basic; /* the hook has no code for tunnels, names, reassembly or owners */
	__u8 direction;
	__u64 length;
	__u64 network; /* offset of the IP header, or of whatever else follows the link header */
	__u64 type;    /* the EtherType of that */
	__u32 hw_tag;  /* a VLAN tag that the kernel holds beside the bytes, as on the wire */
	__u32 skipped_tag; /* one that the fast path has stepped over, as if it were not there */
	__u32 outer_vlan, inner_vlan; /* ids, or META_NO_VLAN; only for a filter that asks */
};

#define SKB(frame) ((struct __sk_buff *)(frame)->ctx)
#define XDP(frame) ((struct xdp_md *)(frame)->ctx)

#define HAS_RARE(frame, option) (!(frame)->basic && (option))

static __always_inline bool is_offloaded(const struct frame *frame)
{
	return !frame->xdp && SKB(frame)->gso_size;
}

/* By a tag that the kernel has taken out of the bytes, as it does with any that comes in. */
static __always_inline bool is_tagged(const struct frame *frame)
{
	return !frame->xdp && SKB(frame)->vlan_present;
}

static __always_inline __u32 held_tag(const struct frame *frame)
{
	return bpf_ntohs(SKB(frame)->vlan_proto) << 16 | SKB(frame)->vlan_tci;
}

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

/* The same for 32 bits that are seldom read. With no test for linear bytes, it verifies faster. */
static __always_inline __u64 frame_u32(const struct frame *frame, __u64 offset)
{
	__be32 value = 0;

	frame_load(frame, offset, &value, sizeof(value));
	return bpf_ntohl(ONCE(value));
}

/*
 * Passes a number through part of a stack slot, so that the verifier forgets all but its width.
 * Otherwise it checks the rest of the program once for each value.
 */
#define FORGET(name, type)                                  \
	static __always_inline __u64 name(__u64 value)      \
	{                                                   \
		union {                                     \
			__u64 aligned;                      \
			type parts[2];                      \
		} slot;                                     \
                                                            \
		asm volatile("" : : "r"(&slot) : "memory"); \
		ONCE(slot.parts[1]) = value;                \
		return ONCE(slot.parts[1]);                 \
	}

FORGET(forget, __u16)
FORGET(forget_wide, __u32)

static __always_inline __u64 frame_length(const struct frame *frame)
{
	if (!frame->xdp)
		return SKB(frame)->len;
	if (settings.xdp_frags)
		return bpf_xdp_get_buff_len(frame->ctx);
	return linear_end(frame) - linear_start(frame);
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
