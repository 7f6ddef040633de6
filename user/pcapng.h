/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The numbers of pcapng and its link types, for libipring's reader and the command's writer. */

#define PCAPNG_BYTE_ORDER  0x1a2b3c4d
#define PCAPNG_PADDED(len) (((len) + 3) & ~3U)

enum pcapng_block {
	PCAPNG_INTERFACE = 1,
	PCAPNG_OBSOLETE_PACKET = 2,
	PCAPNG_SIMPLE_PACKET = 3,
	PCAPNG_STATISTICS = 5,
	PCAPNG_PACKET = 6,
	PCAPNG_SECTION = 0x0a0d0d0a,
};

enum pcapng_option {
	PCAPNG_END = 0,
	PCAPNG_COMMENT = 1,
	PCAPNG_SHB_USERAPPL = 4,
	PCAPNG_IF_NAME = 2,
	PCAPNG_IF_TSRESOL = 9,
	PCAPNG_IF_FILTER = 11,
	PCAPNG_IF_TSOFFSET = 14,
	PCAPNG_EPB_FLAGS = 2, /* its lowest two bits are an enum ipring_direction */
	PCAPNG_EPB_DROPCOUNT = 4,
	/* Where dumpcap puts, and Wireshark looks for, what OSDROP is meant for. */
	PCAPNG_ISB_IFDROP = 5,
	PCAPNG_ISB_OSDROP = 7,
};

/* Begins the comment on an offloaded packet. The number of segments follows. */
#define PCAPNG_SEGMENTS_COMMENT "segs="

enum pcapng_link_type {
	LINKTYPE_NULL = 0,
	LINKTYPE_ETHERNET = 1,
	LINKTYPE_RAW = 101,
	LINKTYPE_LOOP = 108,
	LINKTYPE_LINUX_SLL = 113,
	LINKTYPE_IPV4 = 228,
	LINKTYPE_IPV6 = 229,
	LINKTYPE_LINUX_SLL2 = 276,
};
