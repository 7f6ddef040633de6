// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* The hooks: find the IPv4 header, run the filter, choose the bytes to keep, store a record. */
#include "vmlinux.h"

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "settings.h"

const volatile struct settings settings;

/*
 * These helpers are inlined many times over. Their line numbers would make up a third of the
 * object, and stay in the memory of every capture, so the verifier's log names the calling line
 * instead.
 */
#pragma push_macro("__always_inline")
#undef __always_inline
#define __always_inline inline __attribute__((always_inline, nodebug))
#include "frame.h"
#include "keep.h"

#include "batch.h"
#include "filter.h"
#include "host.h"
#pragma pop_macro("__always_inline")

char LICENSE[] SEC("license") = "Dual BSD/GPL";

static __always_inline __u64 count_segments(const struct frame *frame, __u64 payload)
{
	__u64 segment_size = frame->xdp ? 0 : SKB(frame)->gso_size;

	if (likely(!segment_size))
		return 0;
	/* The kernel leaves the count at 0 in a packet from a guest or a packet socket. */
	return SKB(frame)->gso_segs ?: (payload + segment_size - 1) / segment_size;
}

/* IPsec hands a tunnel's packet to the interface a second time, once it is decrypted. */
static __always_inline bool is_marked_decrypted(const struct frame *frame)
{
	struct bpf_xfrm_state state;

	return !frame->xdp && frame->direction == RECORD_IN && settings.mark_decrypted &&
	       !bpf_skb_get_xfrm_state(frame->ctx, 0, &state, sizeof(state), 0);
}

/*
 * Nearly every packet is untagged TCP or UDP, with linear headers and neither IP options nor
 * offloads. Takes such a packet in a third of the instructions, or returns false. It sets *matched
 * once the filter has accepted the packet, so that the general path does not run it again.
 */
static __always_inline bool capture_plain(struct frame frame, bool filter, bool *matched)
{
	const __u8 *bytes = linear_start(&frame);
	const struct iphdr *ip = (const struct iphdr *)(bytes + ETHER_LEN);
	const __u8 *transport = (const __u8 *)(ip + 1);
	__u64 len;

	if (unlikely(transport + PLAIN_TRANSPORT_LEN > linear_end(&frame)) ||
	    unlikely(*(const __be16 *)(bytes + ETHER_ADDRS_LEN) != bpf_htons(ETH_P_IP)) ||
	    unlikely(ip->version_ihl != 0x45) || unlikely(is_fragment(ip)) ||
	    (!frame.xdp && unlikely(SKB(&frame)->vlan_present)))
		return false;
	frame.network = ETHER_LEN;
	frame.outer_vlan = frame.inner_vlan = FACT_NO_VLAN;
	frame.length = frame_length(&frame);
	if (filter && !matches(&frame, ip))
		return true;
	*matched = true;

	if ((!frame.xdp && unlikely(SKB(&frame)->gso_size)) ||
	    unlikely(is_marked_decrypted(&frame)))
		return false;
	if (ip->protocol == IPPROTO_TCP)
		len = IPV4_MIN_LEN + tcp_header_len(transport[TCP_OFFSET_AT]);
	else if (likely(ip->protocol == IPPROTO_UDP))
		len = IPV4_MIN_LEN + UDP_LEN;
	else
		return false;
	if (likely(settings.short_cut == SHORT_CUT_HEADERS))
		return store_quickly(&frame, 0, len);
	if (settings.short_cut == SHORT_CUT_UNLESS_RULE)
		return !rules_want(&(struct packet){ &frame, ip, .plain = true }) &&
		       store_quickly(&frame, 0, len);
	len = min(max(ETHER_LEN + len, settings.snaplen), frame.length);
	return settings.short_cut == SHORT_CUT_FRAMES && len <= WORD_COPY_MAX &&
	       store_quickly(&frame, ETHER_LEN, len);
}

static __always_inline void capture(struct frame *frame)
{
	const __u32 filter = settings.filter;
	struct packet packet = { .frame = frame };
	struct draft draft;
	struct iphdr spare;
	bool matched = false;
	__u64 headers;

	if (unlikely(filter == FILTER_UP_FRONT) && !matches_up_front(*frame))
		return;
	if (frame->ethernet && likely(capture_plain(*frame, filter == FILTER_IN_PASSING, &matched)))
		return;
	if (!find_ipv4(frame))
		return;
	packet.ip = frame_ip(frame, &spare);
	if (settings.filter == FILTER_IN_PASSING && !matched && !left_to_reader(packet.ip) &&
	    !matches(frame, packet.ip))
		return;

	headers = headers_len(&packet);
	draft.wire_len = frame->length - frame->network;
	draft.segments = count_segments(frame, draft.wire_len - headers);
	draft.link_len = link_to_keep(frame);
	draft.captured = bytes_to_keep(&packet, draft.link_len, headers);
	draft.metadata = (struct metadata){ .decrypted = is_marked_decrypted(frame) };
	draft.has_metadata = draft.metadata.decrypted;
	store(frame, &draft);
}

/* TCX_NEXT is also clsact's TC_ACT_UNSPEC: any other verdict would skip the programs after ours. */
#define TC_HOOK(name, is_ethernet, way)                                               \
	SEC("tc") int name(struct __sk_buff *skb)                                     \
	{                                                                             \
		capture(&(struct frame){                                              \
			.ctx = skb, .ethernet = (is_ethernet), .direction = (way) }); \
		return TCX_NEXT;                                                      \
	}

TC_HOOK(ipring_eth_in, true, RECORD_IN)
TC_HOOK(ipring_eth_out, true, RECORD_OUT)
TC_HOOK(ipring_raw_in, false, RECORD_IN)
TC_HOOK(ipring_raw_out, false, RECORD_OUT)

SEC("xdp") int ipring_xdp(struct xdp_md *xdp)
{
	struct frame frame = { .ctx = xdp, .xdp = true, .ethernet = true, .direction = RECORD_IN };

	capture(&frame);
	return XDP_PASS;
}
