// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "append.h"

#include <endian.h>
#include <stdio.h>
#include <time.h>

char four_digits[10000 + 1][4];
struct octet octets[256];
struct snippet protocols[256];
char hex_pairs[256][2];

#define IPV6_GROUPS 8

/* By a bit for each group of an IPv6 address that is 0: the groups that "::" stands for. */
static struct zero_run {
	uint8_t start, end;
} zero_runs[1 << IPV6_GROUPS];

/* The first of the longest runs, but never a single group. */
static struct zero_run find_zero_run(unsigned int zeros)
{
	struct zero_run longest = { IPV6_GROUPS, IPV6_GROUPS };

	for (uint8_t start = 0; start < IPV6_GROUPS; start++) {
		uint8_t len = __builtin_ctz(~(zeros >> start));

		if (len > 1 && len > longest.end - longest.start)
			longest = (struct zero_run){ start, start + len };
	}
	return longest;
}

/* With a colon after it. Without branches, since the groups' lengths are hard to predict. */
static inline char *put_group(char *to, const uint8_t *group)
{
	unsigned int value = group[0] << 8 | group[1];
	unsigned int zeros = (value < 0x1000) + (value < 0x100) + (value < 0x10);
	uint16_t high, low;
	uint64_t text;

	memcpy(&high, hex_pairs[group[0]], sizeof(high));
	memcpy(&low, hex_pairs[group[1]], sizeof(low));
	text = htole64((le16toh(high) | (uint64_t)le16toh(low) << 16 | (uint64_t)':' << 32) >>
		       8 * zeros);
	memcpy(to, &text, sizeof(text));
	return to + 5 - zeros;
}

char *put_ipv6(char *to, const uint8_t *address)
{
	unsigned int zeros = 0;
	struct zero_run run;

#pragma GCC unroll 8
	for (int group = 0; group < IPV6_GROUPS; group++)
		zeros |= !(address[2 * group] | address[2 * group + 1]) << group;
	if (unlikely((zeros & 0x1f) == 0x1f && address[10] == 0xff && address[11] == 0xff))
		return put_ipv4(PUT(to, "::ffff:"), address + 12);
	run = zero_runs[zeros];
	for (int group = 0; group < run.start; group++)
		to = put_group(to, address + 2 * group);
	if (run.start < IPV6_GROUPS)
		to = run.start ? PUT(to, ":") : PUT(to, "::");
	for (int group = run.end; group < IPV6_GROUPS; group++)
		to = put_group(to, address + 2 * group);
	return run.start < IPV6_GROUPS && run.end == IPV6_GROUPS ? to : to - 1;
}

void put_init(void)
{
	for (unsigned int value = 0; value < ARRAY_SIZE(four_digits); value++)
		for (unsigned int place = 4, rest = value; place--; rest /= 10)
			four_digits[value][place] = (char)('0' + rest % 10);
	for (unsigned int value = 0; value < 256; value++) {
		struct snippet *protocol = &protocols[value];
		const char *name = ipring_proto_name(value);

		put_hex(hex_pairs[value], value, 2);
		zero_runs[value] = find_zero_run(value);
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
