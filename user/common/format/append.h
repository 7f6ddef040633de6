/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * Appenders for per-packet output, where printf() would cost more than the capture. Each returns
 * the new end, and may scribble on up to PUT_SLACK bytes after it.
 */
#include <endian.h>
#include <ipring.h>
#include <string.h>
#include <sys/socket.h>

#include "macros.h"

#define PUT_SLACK 64

#define PUT(to, literal) ((char *)memcpy(to, literal, sizeof(literal) - 1) + sizeof(literal) - 1)

/* A short text that is made once and copied often, by a copy of fixed size. */
struct snippet {
	char text[31];
	uint8_t len;
};

/* The last entry is only there to be read past into. */
extern char four_digits[10000 + 1][4];
extern struct octet {
	char text[7]; /* with a dot after it */
	uint8_t len;
} octets[256];

/* Call once before any of the others. */
void put_init(void);

static inline char *put_snippet(char *to, const struct snippet *snippet)
{
	memcpy(to, snippet, sizeof(*snippet));
	return to + snippet->len;
}

static inline char *put_four_digits(char *to, uint32_t value)
{
	memcpy(to, four_digits[value], 4);
	return to + 4;
}

/* Below 10,000. Without branches, since the lengths of real fields are hard to predict. */
static inline char *put_small(char *to, uint32_t value)
{
	unsigned int zeros = (value < 1000) + (value < 100) + (value < 10);

	memcpy(to, (const char *)four_digits + (size_t)4 * value + zeros, 4);
	return to + 4 - zeros;
}

static inline char *put_u32(char *to, uint32_t value)
{
	if (value < 10000)
		return put_small(to, value);
	if (value < 100000000)
		return put_four_digits(put_small(to, value / 10000), value % 10000);
	to = put_small(to, value / 100000000);
	return put_four_digits(put_four_digits(to, value / 10000 % 10000), value % 10000);
}

static inline char *put_port(char *to, uint16_t port)
{
	if (port < 10000)
		return put_small(to, port);
	*to = (char)('0' + port / 10000);
	return put_four_digits(to + 1, port % 10000);
}

static inline char *put_ipv4(char *to, const uint8_t *address)
{
#pragma GCC unroll 4
	for (int i = 0; i < 4; i++) {
		uint64_t octet; /* one load for both the text and its length */

		memcpy(&octet, &octets[address[i]], sizeof(octet));
		memcpy(to, &octet, sizeof(octet));
		to += le64toh(octet) >> 8 * offsetof(struct octet, len);
	}
	return to - 1;
}

/* In RFC 5952's form. */
char *put_ipv6(char *to, const uint8_t *address);

struct address {
	const uint8_t *bytes;
	bool ipv6;
};

/* One of the packet's addresses, or of those that it quotes. */
static inline struct address address_in(const struct ipring_packet *packet, const uint8_t *bytes)
{
	return (struct address){ bytes, packet->family == AF_INET6 };
}

static always_inline char *put_address(char *to, struct address address)
{
	return unlikely(address.ipv6) ? put_ipv6(to, address.bytes) : put_ipv4(to, address.bytes);
}

static always_inline char *put_endpoint(char *to, struct address address, bool has_port,
					uint16_t port)
{
	if (unlikely(address.ipv6) && has_port)
		to = PUT(put_ipv6(PUT(to, "["), address.bytes), "]");
	else
		to = put_address(to, address);
	return has_port ? put_port(PUT(to, ":"), port) : to;
}

static inline char *put_hex(char *to, uint32_t value, int digits)
{
	while (digits--)
		*to++ = "0123456789abcdef"[value >> 4 * digits & 0xf];
	return to;
}

extern char hex_pairs[256][2];

static inline char *put_hex_byte(char *to, uint8_t value)
{
	memcpy(to, hex_pairs[value], 2);
	return to + 2;
}

char *put_u64(char *to, uint64_t value);

/* Its name, or its number. */
extern struct snippet protocols[256];

char *put_base64(char *to, const uint8_t *bytes, size_t len);

/* RFC 3339 in UTC with nanoseconds. The cache begins zeroed. */
struct time_cache {
	uint64_t start_ns, end_ns; /* the second that text shows */
	struct snippet text;
};

void cache_utc_second(struct time_cache *cache, uint64_t time_ns);

static inline char *put_rfc3339(char *to, struct time_cache *cache, uint64_t time_ns)
{
	uint32_t ns;

	if (unlikely(time_ns >= cache->end_ns || time_ns < cache->start_ns))
		cache_utc_second(cache, time_ns);
	ns = time_ns - cache->start_ns;
	to = put_snippet(to, &cache->text);
	*to++ = (char)('0' + ns / 100000000);
	to = put_four_digits(put_four_digits(to, ns / 10000 % 10000), ns % 10000);
	return PUT(to, "Z");
}
