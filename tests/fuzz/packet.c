// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * An Ethernet frame from its EtherType on, so with any tags and wrappers: whole, as if a snap
 * length had cut it, and as if it were an offloaded packet above 64 KiB.
 */
#include "decode/link.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const uint32_t missing[] = { 0, 100, 80000 };
	static const struct ipring_interface iface = { .name = "fuzz", .serial = 1 };
	uint32_t captured = ETHER_ADDRS_LEN + size;
	uint8_t *frame = calloc(1, captured);

	memcpy(frame + ETHER_ADDRS_LEN, data, size);
	for (size_t i = 0; i < ARRAY_SIZE(missing) && captured >= ETHER_LEN; i++) {
		struct link link = link_header(frame, captured, ETHER_ADDRS_LEN, ETHER_LEN);
		struct ipring_packet packet = { .iface = &iface,
						.frame = frame,
						.frame_captured = captured,
						.frame_len = captured + missing[i],
						.segments = missing[i] > UINT16_MAX && size % 2 ?
								    60 :
								    1 };

		link_unwrap(&link, frame, captured, &packet);
		assert(link.len <= captured && link.len <= LINK_HEADER_MAX);
		packet.link_len = link.len;
		packet.ethertype = link.type;
		decode_network(&packet);
		assert(packet.link_len + packet.captured <= captured);
		show_and_write(NULL, &packet);
	}
	free(frame);
	return 0;
}
