// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * Six bytes make a fragment: id, seconds since the last, flags and offset, length, and whether its
 * bytes are the true ones. A datagram made only of true fragments must come out true.
 */
#include "decode/reassembly.h"

#include "fuzz.h"

static uint8_t true_byte(size_t offset)
{
	return offset * 7 + (offset >> 8);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct reassembly *all;
	static uint64_t seconds;
	bool all_true = true;

	all = all ?: reassembly_new();
	for (seconds += 100; size >= 6; data += 6, size -= 6) {
		size_t len = 20 + data[4] * (data[5] & 2 ? 8 : 1);
		size_t offset = (size_t)((data[2] & 0x1f) << 8 | data[3]) * 8;
		uint8_t ip[20 + 8 * 255] = { 0x45,    0,       len >> 8, len, 0,
					     data[0], data[2], data[3],	 64,  253 };
		const struct ipring_packet *whole;
		struct ipring_packet fragment;

		all_true &= !(data[5] & 1);
		for (size_t at = 20; at < len; at++)
			ip[at] = true_byte(offset + at - 20) ^ (data[5] & 1);
		decode_bytes(&fragment, ip, len, len);
		seconds += data[1] / 8;
		fragment.time_ns = seconds * NS_PER_SEC;
		whole = offset || fragment.more_fragments ? reassembly_add(all, &fragment) : NULL;
		if (!whole || whole == &fragment)
			continue;
		assert(!whole->malformed && whole->captured == whole->len);
		for (size_t at = 20; all_true && at < whole->len; at++)
			assert(whole->ip[at] == true_byte(at - 20));
	}
	return 0;
}
