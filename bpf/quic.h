/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Both sides of the ring tell QUIC's Initial packets, which carry its hello, by five bytes. */
#ifndef IPRING_QUIC_H
#define IPRING_QUIC_H

#ifndef __VMLINUX_H__
#include <linux/types.h>
#endif

#define QUIC_LONG_HEADER 0x80
#define QUIC_TYPE_MASK	 0x30

/* The versions that share their keys. */
enum quic_family { QUIC_NONE, QUIC_1, QUIC_2, QUIC_DRAFT_23, QUIC_DRAFT_29 };

/* QUIC_NONE unless a packet with this first byte and version is an Initial. */
static inline __attribute__((__always_inline__)) enum quic_family quic_initial_family(__u8 first,
										      __u32 version)
{
	const __u8 form = first & (QUIC_LONG_HEADER | QUIC_TYPE_MASK);

	/* Version 2 numbers the types of packets in another way. */
	if (version == 0x6b3343cf)
		return form == (QUIC_LONG_HEADER | 0x10) ? QUIC_2 : QUIC_NONE;
	if (form != QUIC_LONG_HEADER)
		return QUIC_NONE;
	if (version == 1)
		return QUIC_1;
	if (version < 0xff000000 + 23 || version > 0xff000000 + 32)
		return QUIC_NONE;
	return version < 0xff000000 + 29 ? QUIC_DRAFT_23 : QUIC_DRAFT_29;
}

#endif
