/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The IP version of the benchmark's traffic, and so of what the contenders capture. */
#include <ipring.h>
#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>

/* A frame is of one version. Only the copy of a real interface's traffic has both. */
enum bench_family {
	BENCH_IPV4 = IPRING_FAMILY_IPV4,
	BENCH_IPV6 = IPRING_FAMILY_IPV6,
	BENCH_BOTH = IPRING_FAMILY_IP,
};

static inline const char *family_name(enum bench_family family)
{
	static const char *const names[] = {
		[BENCH_IPV4] = "IPv4", [BENCH_IPV6] = "IPv6", [BENCH_BOTH] = "IP"
	};

	return names[family];
}

static inline uint16_t ethertype_of(enum bench_family family)
{
	return family == BENCH_IPV6 ? ETH_P_IPV6 : ETH_P_IP;
}

/* How much longer its header is than IPv4's. */
static inline unsigned int extra_header_len(enum bench_family family)
{
	return family == BENCH_IPV6 ? sizeof(struct ip6_hdr) - sizeof(struct iphdr) : 0;
}
