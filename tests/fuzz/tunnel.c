// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* An IP packet that may be a tunnel's: whole, cut short, and with VXLAN on any port. */
#include "flows/tunnel_ids.h"
#include "fuzz.h"

static void check_layers(const struct ipring_packet *packet, uint32_t flags)
{
	const uint8_t *end = packet->frame + packet->frame_captured;
	struct ipring_packet layer = *packet;

	while (ipring_inner(&layer, flags, &layer, sizeof(layer))) {
		assert(layer.tunnel.depth <= IPRING_TUNNEL_DEPTH_MAX);
		assert(layer.frame > packet->frame && layer.frame + layer.frame_captured <= end);
		assert(layer.link_len + layer.captured <= layer.frame_captured);
		assert(layer.frame_captured <= layer.frame_len);
	}
	if (innermost_packet(packet, flags, &layer) && !(layer.has & IPRING_HAS_IP))
		assert(key_of_frame(&layer, 0).parts & IPRING_KEY_ETHERTYPE);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct ipring_filter *filter;
	struct ipring_packet packet;

	if (!filter)
		ipring_filter_compile_with(
			"vlan 5 or mpls or ether[90] = 1 or tcp[30] = 1 or port 22",
			IPRING_UDP_IS_VXLAN, &filter, NULL);
	for (size_t missing = 0; size && missing <= 100; missing += 100) {
		decode_bytes(&packet, data[0] >> 4 == 6 ? TYPE_IPV6 : TYPE_IPV4, data, size,
			     size + missing);
		check_layers(&packet, 0);
		check_layers(&packet, IPRING_UDP_IS_VXLAN);
		ipring_filter_matches(filter, &packet);
		show_everything(NULL, &packet);
	}
	return 0;
}
