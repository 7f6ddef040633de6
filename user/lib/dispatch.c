// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* The last steps of every packet, live or from a file: decode, cut to length, call the handler. */
#include "capture.h"
#include "decode.h"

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

void dispatch(struct ipring *ring, struct ipring_packet *packet)
{
	decode_ipv4(packet);
	deliver(ring, packet);
}
