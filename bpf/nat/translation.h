/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What nat.bpf.c tells the reader. */
#ifndef IPRING_TRANSLATION_H
#define IPRING_TRANSLATION_H

#include "../tuple.h"

#define TRANSLATION_RING_SIZE (1 << 20)

enum nat_side { BEFORE_NAT, AFTER_NAT, NAT_SIDES };

/* Sent with a translated connection's first packet in each second, and with each SYN. */
struct translation {
	struct tuple tuples[NAT_SIDES]; /* of the connection's first packet */
	__u64 boot_ns;
	/* The host itself began it, so only the socket sees the tuple from before NAT. */
	__u64 from_host;
};

#endif
