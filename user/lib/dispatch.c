// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* The last steps of every packet, live or from a file: decode, reassemble, cut to length, call the
 * handler. */
#include "capture.h"
#include "decode.h"
#include "filter/filter.h"
#include "reassembly.h"

/* The kernel copies whole headers even under a shorter snap length, so that they can be decoded. */
static void cut_to_snaplen(struct ipring_packet *packet, uint32_t snaplen)
{
	uint32_t ip_room;

	if (snaplen == IPRING_SNAPLEN_HEADERS)
		snaplen = packet->link_len + packet->ip_header_len + packet->l4_header_len;
	if (packet->frame_captured <= snaplen)
		return;
	packet->frame_captured = snaplen;
	ip_room = snaplen > packet->link_len ? snaplen - packet->link_len : 0;
	if (packet->captured > ip_room)
		packet->captured = ip_room;
}

static inline void deliver(struct ipring *ring, struct ipring_packet *packet)
{
	if (ring->snaplen)
		cut_to_snaplen(packet, ring->snaplen);
	ring->delivered[packet->direction]++;
	ring->handlers[packet->direction](ring->ctx, packet);
}

static inline bool awaits_reassembly(const struct ipring *ring, const struct ipring_packet *packet)
{
	return unlikely(ring->reassembly) && (packet->more_fragments || packet->fragment_offset);
}

void dispatch_unfiltered(struct ipring *ring, struct ipring_packet *packet)
{
	if (awaits_reassembly(ring, packet))
		packet = reassembly_add(ring->reassembly, packet);
	if (packet && (!ring->filter || filter_matches(ring->filter, packet)))
		deliver(ring, packet);
}

void dispatch(struct ipring *ring, struct ipring_packet *packet)
{
	decode_ipv4(packet);
	/* The kernel lets fragments pass its filter, also those too damaged to decode. */
	if (awaits_reassembly(ring, packet) || (unlikely(!packet->has) && ring->reassembly))
		dispatch_unfiltered(ring, packet);
	else
		deliver(ring, packet);
}
