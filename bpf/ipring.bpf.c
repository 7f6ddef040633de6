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

#include "batch.h"
#include "filter.h"
#include "host.h"
#pragma pop_macro("__always_inline")

#define TCP_OFFSET_AT	     12
#define QUOTED_TRANSPORT_LEN 8

char LICENSE[] SEC("license") = "Dual BSD/GPL";

static __always_inline __u64 tcp_header_len(__u64 offset_byte)
{
	return max((offset_byte >> 4) * 4, TCP_MIN_LEN);
}

/* The IP and transport headers' length, as far as the packet's own fields tell. */
static __always_inline __u64 headers_len(const struct frame *frame, const struct iphdr *ip)
{
	__u64 len = ip_header_len(ip->version_ihl), transport = frame->network + len, field;

	if (unlikely(len < IPV4_MIN_LEN))
		return IPV4_MIN_LEN;
	if (unlikely(ip->frag_off & bpf_htons(IPV4_OFFSET)))
		return len;
	if (ip->protocol == IPPROTO_TCP)
		return len + tcp_header_len(frame_u16(frame, transport + TCP_OFFSET_AT) >> 8);
	if (ip->protocol == IPPROTO_UDP || ip->protocol == IPPROTO_UDPLITE)
		return len + UDP_LEN;
	if (ip->protocol == IPPROTO_SCTP)
		return len + SCTP_LEN;
	if (ip->protocol != IPPROTO_ICMP)
		return len;
	if (settings.keep_icmp_quotes) {
		field = frame_u16(frame, transport) >> 8;
		if (IS_ICMP_ERROR(field))
			len += ip_header_len(frame_u16(frame, transport + ICMP_LEN) >> 8) +
			       QUOTED_TRANSPORT_LEN;
	}
	return len + ICMP_LEN;
}

static __always_inline bool has_dns_port(__u32 ports)
{
	return IS_DNS_PORT(ports >> 16) || IS_DNS_PORT(ports & 0xffff);
}

static __always_inline bool is_dns(const struct frame *frame, const struct iphdr *ip)
{
	__u64 transport = frame->network + ip_header_len(ip->version_ihl);

	if ((ip->protocol != IPPROTO_UDP && ip->protocol != IPPROTO_TCP) ||
	    ip->frag_off & bpf_htons(IPV4_OFFSET))
		return false;
	return has_dns_port(frame_u16(frame, transport) << 16 | frame_u16(frame, transport + 2));
}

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
 * offloads. Takes such a packet in a third of the instructions, or returns false.
 */
static __always_inline bool capture_plain(struct frame frame, bool filter, bool *matched)
{
	const __u8 *bytes = linear_start(&frame);
	const struct iphdr *ip = (const struct iphdr *)(bytes + ETHER_LEN);
	const __u8 *transport = (const __u8 *)(ip + 1);
	__u64 len;

	if (unlikely(transport + TCP_OFFSET_AT + 1 > linear_end(&frame)) ||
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
	if (settings.short_cut == SHORT_CUT_UNLESS_DNS)
		return !has_dns_port(bpf_ntohl(*(const __be32 *)transport)) &&
		       store_quickly(&frame, 0, len);
	len = min(max(ETHER_LEN + len, settings.snaplen), frame.length);
	return settings.short_cut == SHORT_CUT_FRAMES && len <= WORD_COPY_MAX &&
	       store_quickly(&frame, ETHER_LEN, len);
}

static __always_inline void capture(struct frame *frame)
{
	const __u32 filter = settings.filter;
	__u64 wire_len, link_len = 0, keep;
	const struct iphdr *ip;
	struct record sizes;
	struct iphdr spare;
	bool matched = false, reassemble;

	if (unlikely(filter == FILTER_UP_FRONT) && !matches_up_front(*frame))
		return;
	if (frame->ethernet && likely(capture_plain(*frame, filter == FILTER_IN_PASSING, &matched)))
		return;
	if (!find_ipv4(frame))
		return;
	ip = frame_ip(frame, &spare);
	reassemble = left_to_reader(ip);
	if (settings.filter == FILTER_IN_PASSING && !matched && !reassemble && !matches(frame, ip))
		return;

	wire_len = frame->length - frame->network;
	keep = headers_len(frame, ip);
	sizes.segments = count_segments(frame, wire_len - keep);
	/* The link header carries the VLAN tags; otherwise it is left out unless asked for. */
	if (frame->ethernet && (settings.keep_link || is_tagged(frame)))
		link_len = link_header_len(frame);
	if (reassemble || (settings.keep_dns && is_dns(frame, ip)))
		keep = FRAME_MAX - link_len;
	else if (settings.snaplen && settings.snaplen > link_len + keep)
		keep = settings.snaplen - link_len;

	sizes.wire_len = wire_len;
	sizes.link_len = link_len;
	sizes.captured = link_len + min(keep, wire_len);
	if (is_marked_decrypted(frame))
		frame->direction |= RECORD_DECRYPTED;
	store(frame, &sizes);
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
