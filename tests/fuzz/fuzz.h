/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include <assert.h>
#include <stdlib.h>

#include "decode/decode.h"
#include "pcapng.h"
#include "print/print.h"
#include "write/pcapng_write.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Formats a packet with every option on. Each line must be free of control characters. */
static inline void show_everything(void *unused, const struct ipring_packet *packet)
{
	static struct lines_options options = { .link_addresses = true,
						.verbose = true,
						.dns = true,
						.names = true,
						.checksums = true,
						.tunnels = IPRING_TUNNELS,
						.payload = true };
	static struct lines lines[2];
	static ipring_handler handlers[2];

	for (options.format = FORMAT_TEXT; options.format <= FORMAT_JSON; options.format++) {
		struct lines *format = &lines[options.format];

		if (!handlers[options.format]) {
			lines_open(format, &options, &handlers[options.format]);
			format->colour = false;
			format->output.flush_at = format->output.buffer + OUTPUT_RECORD_MAX;
		}
		/* Each input's capture counts its serials from 1. */
		if (packet->owner)
			format->owners[packet->owner->slot % OWNER_CACHE_SIZE].serial = 0;
		handlers[options.format](format, packet);
		for (const char *at = format->output.buffer; at < format->output.cursor - 1; at++)
			assert((uint8_t)*at >= ' ');
		format->output.cursor = format->output.buffer;
	}
}

/* Also stores it with each link type. A block must fit the room that the writer gives it. */
static inline void show_and_write(void *ctx, const struct ipring_packet *packet)
{
	static const uint16_t link_types[] = { LINKTYPE_ETHERNET, LINKTYPE_LINUX_SLL2 };
	const struct ipring_annotation *annotation = packet->annotation;
	char *block = malloc(packet->frame_captured + IPRING_BLOCK_OVERHEAD +
			     (annotation ? annotation->len : 0));

	assert(packet->captured <= packet->frame_captured);
	show_everything(ctx, packet);
	for (size_t i = 0; i < ARRAY_SIZE(link_types); i++) {
		char *end = put_packet_block(block, 0, link_types[i], packet);

		if (annotation)
			put_packet_annotation(block, end, annotation);
	}
	free(block);
}

static inline void decode_bytes(struct ipring_packet *packet, uint16_t ethertype, const uint8_t *ip,
				size_t captured, size_t len)
{
	static const struct ipring_interface iface = { .name = "fuzz", .serial = 1 };

	decode_inner(packet, ethertype, ip, captured, len);
	packet->iface = &iface;
}
