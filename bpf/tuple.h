/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#ifndef IPRING_TUPLE_H
#define IPRING_TUPLE_H

#ifndef __VMLINUX_H__
#include <linux/types.h>
#endif

/*
 * Names the packets that go one way between two ends. Bytes that are not in use are 0, so that
 * tuples can be compared and hashed whole. An ICMP echo, or its reply, has its id as both ports.
 */
struct tuple {
	__u64 src[2], dst[2]; /* as in the IP header; IPv4 takes the first 4 bytes */
	union {
		struct {
			__u16 sport, dport; /* in host byte order */
			__u8 proto;
			__u8 ipv6;
			__u16 padding;
		};
		__u64 rest;
	};
};

/* An IPv4 address, in network byte order, as the first word of src or dst. */
static inline __attribute__((__always_inline__)) __u64 address_word(__u32 address)
{
	return __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? address : (__u64)address << 32;
}

/* In one piece, since a CPU stalls on a word that was just stored in several. */
static inline __attribute__((__always_inline__)) __u64 rest_word(__u64 sport, __u64 dport,
								 __u64 proto, __u64 ipv6)
{
	if (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__)
		return sport | dport << 16 | proto << 32 | ipv6 << 40;
	return sport << 48 | dport << 32 | proto << 24 | ipv6 << 16;
}

/* The packets that go the other way. */
static inline __attribute__((__always_inline__)) struct tuple mirror_of(const struct tuple *tuple)
{
	return (struct tuple){
		.src = { tuple->dst[0], tuple->dst[1] },
		.dst = { tuple->src[0], tuple->src[1] },
		.rest = rest_word(tuple->dport, tuple->sport, tuple->proto, tuple->ipv6),
	};
}

#endif
