// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "format.h"

#include <arpa/inet.h>
#include <netinet/icmp6.h>
#include <netinet/ip.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>

static uint32_t number_at(const uint8_t *bytes, unsigned int len)
{
	uint32_t number = 0;

	while (len--)
		number = number << 8 | *bytes++;
	return number;
}

char *put_mac(char *to, const uint8_t *address)
{
	for (int i = 0; i < 6; i++)
		to = PUT(put_hex(to, address[i], 2), ":");
	return to - 1;
}

char *put_flag_letters(char *to, unsigned int flags, const char *letters)
{
	for (; flags; flags >>= 1, letters++)
		if (flags & 1)
			*to++ = *letters;
	return to;
}

static char *put_unknown(char *to, const struct ipring_option *option)
{
	to = put_small(to, option->kind);
	for (unsigned int i = 0; i < option->len; i++)
		to = put_hex(i ? to : PUT(to, ":"), option->data[i], 2);
	return to;
}

static char *put_addresses(char *to, const uint8_t *bytes, int len)
{
	for (int at = 0; at + 4 <= len; at += 4)
		to = put_ipv4(PUT(to, ":"), bytes + at);
	return to;
}

/*
 * How many bytes routers have written into a record-route or timestamp option. Its first data byte
 * points to where the next router will write, counting from 1 at the option's kind.
 */
static int filled_len(const struct ipring_option *option, int fixed_len)
{
	int len = option->data[0] - 3;

	return (len < option->len ? len : option->len) - fixed_len;
}

static char *put_timestamps(char *to, const struct ipring_option *option)
{
	int entry_len = option->data[1] & 0xf ? 8 : 4;

	for (int at = 0; at + entry_len <= filled_len(option, 2); at += entry_len) {
		const uint8_t *entry = option->data + 2 + at;

		to = put_u32(PUT(to, ":"), number_at(entry + entry_len - 4, 4));
		if (entry_len == 8)
			to = put_ipv4(PUT(to, "@"), entry);
	}
	return to;
}

char *put_ip_option(char *to, const struct ipring_option *option)
{
	if (option->kind == IPOPT_RR && option->len)
		return put_addresses(PUT(to, "rr"), option->data + 1, filled_len(option, 1));
	if ((option->kind == IPOPT_LSRR || option->kind == IPOPT_SSRR) && option->len)
		return put_addresses(stpcpy(to, option->kind == IPOPT_LSRR ? "lsrr" : "ssrr"),
				     option->data + 1, option->len - 1);
	if (option->kind == IPOPT_TS && option->len >= 2)
		return put_timestamps(PUT(to, "ts"), option);
	if (option->kind == IPOPT_RA && option->len == 2)
		return put_u32(PUT(to, "router-alert:"), number_at(option->data, 2));
	return put_unknown(to, option);
}

char *put_tcp_option(char *to, const struct ipring_option *option)
{
	const uint8_t *data = option->data;

	if (option->kind == TCPOPT_MAXSEG && option->len == 2)
		return put_u32(PUT(to, "mss:"), number_at(data, 2));
	if (option->kind == TCPOPT_WINDOW && option->len == 1)
		return put_small(PUT(to, "wscale:"), *data);
	if (option->kind == TCPOPT_SACK_PERMITTED && !option->len)
		return PUT(to, "sack-ok");
	if (option->kind == TCPOPT_TIMESTAMP && option->len == 8)
		return put_u32(PUT(put_u32(PUT(to, "ts:"), number_at(data, 4)), ":"),
			       number_at(data + 4, 4));
	if (option->kind != TCPOPT_SACK || option->len % 8)
		return put_unknown(to, option);
	to = PUT(to, "sack");
	for (unsigned int at = 0; at < option->len; at += 4)
		to = put_u32(at % 8 ? PUT(to, "-") : PUT(to, ":"), number_at(data + at, 4));
	return to;
}

const char *take_dns_flag(uint16_t *flags)
{
	static const char *const names[] = { "cd", "ad", "z", "ra", "rd", "tc", "aa" };
	unsigned int named = *flags & DNS_NAMED_FLAGS;
	int highest;

	if (!named)
		return NULL;
	highest = 31 - __builtin_clz(named);
	*flags &= ~(1U << highest);
	return names[highest - __builtin_ctz(DNS_NAMED_FLAGS)];
}

char *put_dns_type(char *to, uint16_t type)
{
	const char *name = ipring_dns_type_name(type);

	return name ? stpcpy(to, name) : put_u32(to, type);
}

char *put_ethertype(char *to, uint16_t ethertype)
{
	const char *name = ipring_ethertype_name(ethertype);

	return name ? stpcpy(to, name) : put_hex(PUT(to, "0x"), ethertype, 4);
}

const char *icmp_reason(const struct ipring_packet *packet)
{
	enum { CODES = 16 };
	static const char *const reasons[][CODES] = {
		[ICMP_DEST_UNREACH] = { "net-unreachable", "host-unreachable",
					"protocol-unreachable", "port-unreachable",
					"fragmentation-needed", "source-route-failed",
					"net-unknown", "host-unknown", "source-host-isolated",
					"net-prohibited", "host-prohibited",
					"net-unreachable-for-tos", "host-unreachable-for-tos",
					"admin-prohibited", "precedence-violation",
					"precedence-cutoff" },
		[ICMP_REDIRECT] = { "for-net", "for-host", "for-tos-and-net", "for-tos-and-host" },
		[ICMP_TIME_EXCEEDED] = { "in-transit", "in-reassembly" },
		[ICMP_PARAMETERPROB] = { "bad-header-field", "missing-option", "bad-length" },
	};
	static const char *const reasons6[][CODES] = {
		[ICMP6_DST_UNREACH] = { "no-route", "admin-prohibited", "beyond-scope",
					"address-unreachable", "port-unreachable",
					"source-policy-failed", "reject-route",
					"source-route-failed", "headers-too-long" },
		[ICMP6_TIME_EXCEEDED] = { "in-transit", "in-reassembly" },
		[ICMP6_PARAM_PROB] = { "bad-header-field", "unknown-next-header", "unknown-option",
				       "incomplete-header-chain" },
	};
	uint8_t type = packet->icmp.type, code = packet->icmp.code;

	if (code >= CODES)
		return NULL;
	if (packet->family == AF_INET6)
		return type < ARRAY_SIZE(reasons6) ? reasons6[type][code] : NULL;
	return type < ARRAY_SIZE(reasons) ? reasons[type][code] : NULL;
}

char *put_ipv6_extension(char *to, const struct ipring_option *option)
{
	switch (option->kind) {
	case IPPROTO_HOPOPTS:
		return PUT(to, "hop-by-hop");
	case IPPROTO_ROUTING: /* with its type, and how many segments are left */
		return put_small(PUT(put_small(PUT(to, "routing:"), option->data[0]), ":"),
				 option->data[1]);
	case IPPROTO_FRAGMENT:
		return PUT(to, "fragment");
	default:
		return PUT(to, "destination");
	}
}
