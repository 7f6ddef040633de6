// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * Six bytes make a fragment: id, seconds since the last, flags and offset, length, and the bits of
 * enum trait. A datagram made only of true fragments must come out true.
 */
#include "decode/reassembly.h"

#include <netinet/in.h>

#include "bytes.h"
#include "fuzz.h"

static uint8_t true_byte(size_t offset)
{
	return offset * 7 + (offset >> 8);
}

enum trait { FALSE_BYTES = 1, LONG = 2, IPV6 = 4, HOP_BY_HOP = 8, ATOMIC_FIRST = 16 };

#define PROTO	    253
#define HEADERS_MAX (IPV6_LEN + 3 * IPV6_FRAGMENT_LEN)

/* Both take zeroed bytes, and return the headers' length. */
static size_t put_ipv4_header(uint8_t *ip, const uint8_t *data, size_t content_len)
{
	size_t len = IPV4_MIN_LEN + content_len;
	const uint8_t start[] = { 0x45, 0, len >> 8, len, 0, data[0], data[2], data[3], 64, PROTO };

	memcpy(ip, start, sizeof(start));
	return IPV4_MIN_LEN;
}

static size_t put_ipv6_headers(uint8_t *ip, const uint8_t *data, size_t content_len, size_t offset)
{
	uint8_t *next = ip + IPV6_NEXT_HEADER_AT, *end = ip + IPV6_LEN;

	ip[0] = 0x60;
	for (int trait = HOP_BY_HOP; trait <= ATOMIC_FIRST; trait <<= 1) {
		if (!(data[5] & trait))
			continue;
		*next = trait == HOP_BY_HOP ? IPPROTO_HOPOPTS : IPV6_FRAGMENT_HEADER;
		next = end;
		end += IPV6_FRAGMENT_LEN;
	}
	*next = IPV6_FRAGMENT_HEADER;
	end[0] = PROTO;
	store_be16(end + 2, offset | !!(data[2] & IPV4_MORE >> 8));
	end[7] = data[0];
	end += IPV6_FRAGMENT_LEN;
	store_be16(ip + IPV6_PAYLOAD_LEN_AT, end - ip - IPV6_LEN + content_len);
	return end - ip;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct reassembly *all;
	static uint64_t seconds;
	bool all_true = true;

	all = all ?: reassembly_new(SIZE_MAX);
	for (seconds += 100; size >= 6; data += 6, size -= 6) {
		size_t len = data[4] * (data[5] & LONG ? 8 : 1);
		size_t offset = (size_t)((data[2] & 0x1f) << 8 | data[3]) * 8;
		uint8_t ip[HEADERS_MAX + 8 * 255] = { 0 };
		size_t start = data[5] & IPV6 ? put_ipv6_headers(ip, data, len, offset) :
						put_ipv4_header(ip, data, len);
		const struct ipring_packet *whole;
		struct ipring_packet fragment;

		all_true &= !(data[5] & FALSE_BYTES);
		for (size_t at = 0; at < len; at++)
			ip[start + at] = true_byte(offset + at) ^ (data[5] & FALSE_BYTES);
		decode_bytes(&fragment, data[5] & IPV6 ? TYPE_IPV6 : TYPE_IPV4, ip, start + len,
			     start + len);
		seconds += data[1] / 8;
		fragment.time_ns = seconds * NS_PER_SEC;
		whole = offset || fragment.more_fragments ? reassembly_add(all, &fragment) : NULL;
		if (!whole || whole == &fragment)
			continue;
		assert(!whole->malformed && whole->captured == whole->len && whole->proto == PROTO);
		assert(!whole->more_fragments && !whole->fragment_offset);
		for (size_t at = whole->ip_header_len; all_true && at < whole->len; at++)
			assert(whole->ip[at] == true_byte(at - whole->ip_header_len));
	}
	return 0;
}
