// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* An IP packet, whole and as if a snap length had cut it. */
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct ipring_packet packet;

	for (size_t missing = 0; missing <= 100; missing += 100) {
		decode_bytes(&packet, data, size, size + missing);
		assert(packet.captured <= size);
		show_everything(NULL, &packet);
	}
	return 0;
}
