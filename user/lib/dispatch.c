// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* The last steps of every packet, live or from a file: decode, reassemble, cut to length, call the
 * handler. */
#include <netinet/in.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "bytes.h"
#include "decode/decode.h"
#include "decode/link.h"
#include "decode/names.h"
#include "decode/reassembly.h"
#include "filter/filter.h"
#include "filter/layers.h"
#include "keep.h"
#include "owner/owners.h"
#include "protocols.h"
#include "source.h"

/* With these, the kernel may copy more than the handler is to get, or leave the filter to us. */
#define LIVE_OPTIONS                                                                   \
	(IPRING_ICMP_QUOTES | IPRING_OWNERS | IPRING_TUNNELS | IPRING_TUNNEL_HEADERS | \
	 IPRING_REASSEMBLE | IPRING_NAMES)

/* A header that claims more than its packet has cannot be believed: the rest may be payload. */
static uint32_t end_of_headers(const struct ipring_packet *packet)
{
	uint32_t len = packet->ip_header_len + packet->l4_header_len;

	if (unlikely(!packet->has) && packet->tunnel.depth)
		return packet->link_len;
	/* Of what is not the IP that its link claims, only the version that shows it. */
	if (unlikely(!packet->has) && packet->malformed && packet->family != AF_PACKET)
		return packet->link_len + 1;
	if (unlikely(len > packet->len) && packet->l4_header_len) {
		if (packet->has & IPRING_HAS_TCP && !packet->more_fragments)
			len = packet->ip_header_len + TCP_MIN_LEN;
		len = MIN(len, packet->len);
	}
	return packet->link_len + len;
}

/*
 * The one place that tells headers from payload, for live captures and files. With rules, it adds
 * what the flags ask for beyond them: see bpf/keep.h.
 */
static uint32_t end_of_inner_headers(const struct ipring_packet *packet, uint32_t flags, bool rules)
{
	struct ipring_packet inner[IPRING_TUNNEL_DEPTH_MAX], quoted;
	unsigned int count = flags & IPRING_TUNNELS ? decode_tunnels(packet, flags, inner) : 0;
	const struct ipring_packet *last = count ? &inner[count - 1] : packet;
	uint32_t end;

	if (rules && flags & IPRING_DNS && last->has & IPRING_HAS_PORTS &&
	    (IS_DNS_PORT(last->sport) || IS_DNS_PORT(last->dport)))
		return packet->frame_captured;
	if (rules && flags & IPRING_ICMP_QUOTES && decode_icmp_quote(last, &quoted))
		return quoted.ip - packet->frame + quoted.ip_header_len +
		       MIN(quoted.l4_header_len, QUOTED_TRANSPORT_LEN);
	end = last->frame - packet->frame + end_of_headers(last);
	if (rules && flags & IPRING_TUNNEL_HEADERS && packet->segments > 1 && !packet->malformed &&
	    packet->has & IPRING_HAS_IP)
		end = MAX(end, packet->link_len + offloaded_headers_len(packet));
	return end;
}

/* The kernel copies whole headers even under a shorter snap length, so that they can be decoded. */
static void cut_to_snaplen(struct ipring_packet *packet, uint32_t snaplen, uint32_t flags)
{
	uint32_t ip_room;

	if (snaplen == IPRING_SNAPLEN_HEADERS)
		snaplen = flags & IPRING_TUNNELS ? end_of_inner_headers(packet, flags, false) :
						   end_of_headers(packet);
	if (packet->frame_captured <= snaplen)
		return;
	packet->frame_captured = snaplen;
	ip_room = snaplen > packet->link_len ? snaplen - packet->link_len : 0;
	if (packet->captured > ip_room)
		packet->captured = ip_room;
}

/* Of a live packet without a snap length, leaves only what the flags ask for. */
static __attribute__((noinline)) void cut_to_rules(const struct ipring *capture,
						   struct ipring_packet *packet)
{
	cut_to_snaplen(packet, end_of_inner_headers(packet, capture->flags, true), 0);
}

/* Counts the packets if the choice of owner leaves them out. */
static bool pass_over(struct ipring *capture, const struct ipring_owner *owner, uint64_t packets)
{
	if (!owner)
		capture->passed_over_unowned += packets;
	else if (!owner_behind(owner)->chosen)
		capture->passed_over_owned += packets;
	else
		return false;
	return true;
}

static inline void leave_out(const struct ipring *capture, const struct ipring_packet *packet)
{
	if (unlikely(capture->on_left_out))
		capture->on_left_out(capture->flows, packet);
}

static void deliver_as_sum(const struct ipring *capture, const struct ipring_packet *packet)
{
	struct ipring_sum sum = { .time_ns = packet->time_ns,
				  .until_ns = packet->time_ns,
				  .iface = packet->iface,
				  .packets = packet->segments,
				  .bytes = ipring_wire_bytes(packet),
				  .has = packet->has & (IPRING_HAS_IP | IPRING_HAS_PORTS),
				  .family = packet->family,
				  .direction = packet->direction,
				  .vlan = packet->vlan_count ? packet->vlan[0] : 0,
				  .from_owner = packet->from_owner,
				  .connection = packet->connection,
				  .owner = packet->owner,
				  .server_name = packet->server_name,
				  .peer = packet->peer,
				  .peer_connection = packet->peer_connection };

	if (sum.has & IPRING_HAS_IP) {
		sum.src = packet->src;
		sum.dst = packet->dst;
		sum.proto = packet->proto;
		sum.tos = packet->dscp << 2 | packet->ecn;
	}
	if (sum.has & IPRING_HAS_PORTS) {
		sum.sport = packet->sport;
		sum.dport = packet->dport;
	}
	if (packet->has & IPRING_HAS_TCP)
		sum.tcp_flags = packet->tcp.flags;
	capture->on_sum(capture->ctx, &sum);
}

static __attribute__((noinline)) void choose_and_deliver(struct ipring *capture,
							 const struct ipring_packet *packet)
{
	if (capture->choice.any && pass_over(capture, packet->owner, 1)) {
		leave_out(capture, packet);
		return;
	}
	capture->delivered[packet->direction]++;
	if (capture->handlers[packet->direction])
		capture->handlers[packet->direction](capture->ctx, packet);
	else
		deliver_as_sum(capture, packet);
}

static inline void deliver(struct ipring *capture, struct ipring_packet *packet)
{
	if (capture->snaplen)
		cut_to_snaplen(packet, capture->snaplen, capture->flags);
	if (unlikely(capture->chooses_or_sums)) {
		choose_and_deliver(capture, packet);
		return;
	}
	capture->delivered[packet->direction]++;
	capture->handlers[packet->direction](capture->ctx, packet);
}

static inline bool awaits_reassembly(const struct ipring *capture,
				     const struct ipring_packet *packet)
{
	return unlikely(capture->reassembly) && (packet->more_fragments || packet->fragment_offset);
}

static inline bool matches(struct ipring *capture, const struct ipring_packet *packet)
{
	return !capture->filter ||
	       filter_takes(capture->filter, capture->layered, packet, capture->flags);
}

/* Such a packet may have come before as traffic, so it is in no sum, datagram or hello. */
static bool takes_discarded(struct ipring *capture, const struct ipring_packet *packet)
{
	return capture->handlers[packet->direction] && matches(capture, packet);
}

void dispatch_unfiltered(struct ipring *capture, struct ipring_packet *packet)
{
	if (unlikely(packet->drop_reason)) {
		packet->server_name = NULL;
		if (takes_discarded(capture, packet))
			deliver(capture, packet);
		return;
	}
	if (awaits_reassembly(capture, packet))
		packet = reassembly_add(capture->reassembly, packet);
	if (!packet)
		return;
	if (!matches(capture, packet)) {
		leave_out(capture, packet);
		return;
	}
	if (unlikely(capture->hellos))
		packet->server_name = hellos_add(capture->hellos, packet, capture->flags);
	deliver(capture, packet);
}

/* The kernel has copied a hello's bytes for its name alone, so the packet loses them again. */
static void take_server_name(struct ipring *capture, struct ipring_packet *packet, uint32_t shown)
{
	struct ipring_packet whole = *packet;

	decode_link(&whole);
	decode_network(&whole);
	if (!awaits_reassembly(capture, &whole))
		packet->server_name = hellos_add(capture->hellos, &whole, capture->flags);
	packet->frame_captured = MIN(packet->frame_captured, shown);
}

/* What the kernel takes for a fragment, however damaged the rest of the header is. */
static bool has_fragment_bits(const struct ipring_packet *packet)
{
	uint8_t start[8] = { 0 };

	/* Damage may hide IPv6's fragment header. A whole packet can safely be filtered again. */
	if (packet->ethertype != TYPE_IPV4)
		return packet->more_fragments || packet->fragment_offset ||
		       (packet->malformed && packet->frame_captured == packet->frame_len);
	memcpy(start, packet->ip, MIN(packet->captured, sizeof(start)));
	return load_be16(start + 6) & (IPV4_MORE | IPV4_OFFSET);
}

/* Damage may hide the ports from us and not from the kernel, which has then kept all bytes. */
static bool may_have_passed_as_dns(const struct ipring_packet *packet)
{
	if (packet->has & IPRING_HAS_PORTS)
		return (packet->sport == DNS_PORT || packet->dport == DNS_PORT) &&
		       (packet->proto == IPPROTO_UDP || packet->proto == IPPROTO_TCP);
	return packet->malformed && packet->frame_captured == packet->frame_len;
}

static void dispatch_with_options(struct ipring *capture, struct ipring_packet *packet,
				  const struct metadata *metadata)
{
	bool unfiltered = metadata && metadata->unfiltered;

	packet->server_name = NULL;
	if (metadata && metadata->shown)
		take_server_name(capture, packet, metadata->shown);
	decode_link(packet);
	decode_network(packet);
	if (capture->owners)
		owners_attribute_packet(capture->owners, packet);
	/* The kernel lets fragments past the filter, which must judge the whole datagram. */
	if (unlikely(capture->reassembly) && has_fragment_bits(packet))
		unfiltered = true;
	if (capture->kernel_filter && may_have_passed_as_dns(packet))
		unfiltered = true;
	if (unfiltered && awaits_reassembly(capture, packet)) {
		dispatch_unfiltered(capture, packet);
		return;
	}
	if (unfiltered && !matches(capture, packet)) {
		leave_out(capture, packet);
		return;
	}
	if (!capture->snaplen &&
	    unlikely(unfiltered || packet->malformed ||
		     packet->captured > (uint32_t)packet->ip_header_len + packet->l4_header_len))
		cut_to_rules(capture, packet);
	deliver(capture, packet);
}

void dispatch_live(struct ipring *capture, struct ipring_packet *packet,
		   const struct metadata *metadata)
{
	if (unlikely(capture->flags & LIVE_OPTIONS)) {
		dispatch_with_options(capture, packet, metadata);
		return;
	}
	decode_link(packet);
	decode_network(packet);
	/* The kernel takes the headers' lengths on trust. */
	if (unlikely(packet->malformed) && !capture->snaplen)
		cut_to_rules(capture, packet);
	deliver(capture, packet);
}

/*
 * The kernel frees an ICMP message that it has acted on, or that ping has read from a raw socket,
 * as if nobody had wanted it.
 */
static bool is_spent_icmp(const struct ipring_packet *packet)
{
	return packet->has & IPRING_HAS_ICMP && packet->direction == IPRING_IN &&
	       !IS_ECHO_REQUEST(packet->proto, packet->icmp.type) &&
	       (!strcmp(packet->drop_reason, "NO_SOCKET") ||
		!strcmp(packet->drop_reason, "NOT_SPECIFIED"));
}

void dispatch_discarded(struct ipring *capture, struct ipring_packet *packet,
			const struct discard *discard)
{
	packet->server_name = NULL;
	decode_link(packet);
	decode_network(packet);
	if (is_spent_icmp(packet) || !takes_discarded(capture, packet))
		return;
	if (capture->owners)
		owners_attribute_discarded(capture->owners, packet, discard);
	if (!capture->snaplen)
		cut_to_rules(capture, packet);
	deliver(capture, packet);
}

void dispatch_sum(struct ipring *capture, const struct ipring_sum *sum, uint64_t captured)
{
	if (capture->choice.any && pass_over(capture, sum->owner, captured))
		return;
	capture->delivered[sum->direction]++;
	capture->summed[sum->direction] += captured - 1;
	capture->on_sum(capture->ctx, sum);
}
