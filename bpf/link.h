/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Walks a frame's link header, to find what it carries. user/lib/decode/link.h must agree. */
#ifndef IPRING_LINK_H
#define IPRING_LINK_H

#define OTHER_LINK_MAX 96
#define WANTS(family)  (settings.families & 1 << (family))

/* By constant tests, so that the verifier removes the code of the other families. */
static __always_inline bool is_wanted(enum family family)
{
	if (family == FAMILY_IPV4)
		return WANTS(FAMILY_IPV4);
	return family == FAMILY_IPV6 ? WANTS(FAMILY_IPV6) : WANTS(FAMILY_OTHER);
}

static __always_inline void note_vlan(struct frame *frame, bool outer, __u32 tag)
{
	if (outer)
		frame->outer_vlan = tag & VLAN_ID_MASK;
	else
		frame->inner_vlan = tag & VLAN_ID_MASK;
}

/* The one walk over VLAN tags. */
static __always_inline void step_over_vlan_tags(struct frame *frame)
{
#pragma unroll
	for (int tag = 1; tag <= VLAN_TAGS_MAX; tag++) {
		if (!IS_VLAN_TYPE(frame->type) || (tag == VLAN_TAGS_MAX && frame->hw_tag) ||
		    frame->network + VLAN_TAG_LEN > frame->length)
			return;
		if (settings.filter_needs & NEEDS_VLAN)
			note_vlan(frame, tag == 1 && !frame->hw_tag,
				  frame_u16(frame, frame->network));
		frame->network += VLAN_TAG_LEN;
		frame->type = frame_u16(frame, frame->network - 2);
	}
}

/* MPLS does not say what it carries, so this goes by the version in the first byte. */
static __always_inline __u64 type_behind_mpls(const struct frame *frame, __u64 *len)
{
	__u64 version;

#pragma nounroll
	for (*len = MPLS_LABEL_LEN; *len <= MPLS_LABELS_MAX * MPLS_LABEL_LEN;
	     *len += MPLS_LABEL_LEN) {
		if (!(frame_u32(frame, frame->network + *len - MPLS_LABEL_LEN) & MPLS_BOTTOM))
			continue;
		version = frame_u32(frame, frame->network + *len) >> 28;
		if (version == 4)
			return TYPE_IPV4;
		return version == 6 ? TYPE_IPV6 : 0;
	}
	return 0;
}

/* Steps over PPPoE, MPLS or SNAP, but only if IP lies behind. */
static __always_inline void step_over_encap(struct frame *frame)
{
	__u64 type = 0, len = 0, protocol;

	if (frame->type == TYPE_PPPOE) {
		len = PPPOE_LEN;
		protocol = frame_u32(frame, frame->network + 4) & 0xffff;
		if (protocol == PPP_IPV4 || protocol == PPP_IPV6)
			type = protocol == PPP_IPV4 ? TYPE_IPV4 : TYPE_IPV6;
	} else if (IS_MPLS_TYPE(frame->type)) {
		type = type_behind_mpls(frame, &len);
	} else if (frame->type <= TYPE_LENGTH_MAX &&
		   frame_u32(frame, frame->network) == SNAP_START) {
		len = SNAP_LEN;
		type = frame_u32(frame, frame->network + 4);
	}
	if (type == TYPE_IPV4 || type == TYPE_IPV6) {
		frame->type = type;
		frame->network += len;
	}
}

static __always_inline void walk_ethernet(struct frame *frame)
{
	frame->type = frame_u16(frame, ETHER_ADDRS_LEN);
	frame->network = ETHER_LEN;
	/* A tag that the kernel has taken out of the bytes is the outermost. */
	if (unlikely(is_tagged(frame))) {
		frame->hw_tag = bpf_htonl(held_tag(frame));
		note_vlan(frame, true, held_tag(frame));
	}
	if (likely(frame->type == TYPE_IPV4) || frame->type == TYPE_IPV6)
		return;
	step_over_vlan_tags(frame);
	step_over_encap(frame);
	frame->type = forget(frame->type);
	frame->network = forget(frame->network) & 0xff;
}

/*
 * Most other devices have no link header, but multipoint GRE and InfiniBand do, and xfrm and vti
 * keep that of the device beneath. The kernel will copy from its network header without telling the
 * offset, so look for where that copy came from.
 */
static __always_inline void walk_other_link(struct frame *frame)
{
	__u64 header[2], candidate[2];

	frame->type = bpf_ntohs(SKB(frame)->protocol);
	if (bpf_skb_load_bytes_relative(frame->ctx, 0, header, sizeof(header), BPF_HDR_START_NET))
		return;
#pragma nounroll
	for (__u64 offset = 0; offset <= OTHER_LINK_MAX; offset += 2) {
		if (frame_load(frame, offset, candidate, sizeof(candidate)))
			break;
		if (candidate[0] == header[0] && candidate[1] == header[1]) {
			frame->network = forget(offset) & 0xff;
			break;
		}
	}
}

/* Sets the frame's length, network, type and VLAN ids. */
static __always_inline void walk_link(struct frame *frame)
{
	frame->length = frame_length(frame);
	frame->outer_vlan = frame->inner_vlan = META_NO_VLAN;
	if (frame->ethernet)
		walk_ethernet(frame);
	else
		walk_other_link(frame);
}

/* Whether the link header has more than Ethernet's 14 bytes. */
static __always_inline bool has_tag_or_encap(const struct frame *frame)
{
	return frame->hw_tag || frame->network != ETHER_LEN;
}

/* The link header's length as on the wire, with every tag in place. */
static __always_inline __u64 link_header_len(const struct frame *frame)
{
	return frame->network + (frame->hw_tag ? VLAN_TAG_LEN : 0);
}

#endif
