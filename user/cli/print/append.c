// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "append.h"

#include <stdio.h>
#include <time.h>

char four_digits[10000 + 1][4];
struct octet octets[256];
struct snippet protocols[256];

void put_init(void)
{
	for (unsigned int value = 0; value < ARRAY_SIZE(four_digits); value++)
		for (unsigned int place = 4, rest = value; place--; rest /= 10)
			four_digits[value][place] = (char)('0' + rest % 10);
	for (unsigned int value = 0; value < 256; value++) {
		struct snippet *protocol = &protocols[value];
		const char *name = ipring_proto_name(value);

		octets[value].len = sprintf(octets[value].text, "%u.", value);
		protocol->len = name ? sprintf(protocol->text, "%s", name) :
				       sprintf(protocol->text, "%u", value);
	}
}

char *put_u64(char *to, uint64_t value)
{
	const uint64_t eight_digits = 100000000;
	uint32_t low = value % eight_digits;

	if (value <= UINT32_MAX)
		return put_u32(to, value);
	to = put_u64(to, value / eight_digits);
	return put_four_digits(put_four_digits(to, low / 10000), low % 10000);
}

char *put_base64(char *to, const uint8_t *bytes, size_t len)
{
	static const char digits[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
	static char pairs[4096][2];
	uint32_t group;

	for (size_t i = 0; !pairs[ARRAY_SIZE(pairs) - 1][0]; i++) {
		pairs[i][0] = digits[i >> 6];
		pairs[i][1] = digits[i & 63];
	}
	for (; len >= 3; len -= 3, bytes += 3, to += 4) {
		group = bytes[0] << 16 | bytes[1] << 8 | bytes[2];
		memcpy(to, pairs[group >> 12], 2);
		memcpy(to + 2, pairs[group & 0xfff], 2);
	}
	if (!len)
		return to;
	group = bytes[0] << 16 | (len == 2 ? bytes[1] << 8 : 0);
	memcpy(to, pairs[group >> 12], 2);
	to[2] = (char)(len == 2 ? pairs[group & 0xfff][0] : '=');
	to[3] = '=';
	return to + 4;
}

void cache_utc_second(struct time_cache *cache, uint64_t time_ns)
{
	time_t second = (time_t)(time_ns / NS_PER_SEC);
	struct tm utc;

	cache->start_ns = second * NS_PER_SEC;
	cache->end_ns = cache->start_ns + NS_PER_SEC;
	cache->text.len = strftime(cache->text.text, sizeof(cache->text.text), "%Y-%m-%dT%H:%M:%S.",
				   gmtime_r(&second, &utc));
}
