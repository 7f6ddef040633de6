// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* TCP segments: each is a port, a sequence number of two bytes, a length, and the payload. */
#include <sys/param.h>

#include "decode/openings.h"
#include "fuzz.h"

#define HEAD_LEN 4

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct ipring_interface iface = { .name = "fuzz", .serial = 1 };
	static const uint8_t address[4];
	struct openings *openings = openings_new();

	while (size >= HEAD_LEN) {
		struct ipring_packet packet = { .iface = &iface,
						.src = address,
						.dst = address,
						.has = IPRING_HAS_TCP,
						.sport = data[0],
						.tcp.seq = (int16_t)(data[1] << 8 | data[2]),
						.ip = data + HEAD_LEN,
						.len = data[3],
						.captured = MIN(data[3], size - HEAD_LEN) };

		packet.server_name = openings_add(openings, &packet, 0);
		if (packet.server_name)
			show_everything(NULL, &packet);
		data += HEAD_LEN + packet.captured;
		size -= HEAD_LEN + packet.captured;
	}
	openings_free(openings);
	return 0;
}
