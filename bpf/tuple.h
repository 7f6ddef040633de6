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
		};
		__u64 rest;
	};
};

#endif
