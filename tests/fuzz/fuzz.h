/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include <assert.h>
#include <stdlib.h>

#include "decode/network.h"
#include "print/lines.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Formats a packet with every option on. Each line must be free of control characters. */
static inline void show_everything(void *unused, const struct ipring_packet *packet)
{
	static struct lines_options options = { .link_addresses = true,
						.verbose = true,
						.dns = true,
						.checksums = true,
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
		handlers[options.format](format, packet);
		for (const char *at = format->output.buffer; at < format->output.cursor - 1; at++)
			assert((uint8_t)*at >= ' ');
		format->output.cursor = format->output.buffer;
	}
}

static inline void decode_bytes(struct ipring_packet *packet, const uint8_t *ip, size_t captured,
				size_t len)
{
	static const struct ipring_interface iface = { .name = "fuzz", .serial = 1 };

	decode_inner(packet, TYPE_IPV4, ip, captured, len);
	packet->iface = &iface;
}
