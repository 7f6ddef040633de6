/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The numbers of pcapng and its link types, for all that reads or writes it. */
#include <ipring.h>
#include <string.h>

#define PCAPNG_BYTE_ORDER  0x1a2b3c4d
#define PCAPNG_PADDED(len) (((len) + 3) & ~3U)
/* An option's code and length come before its value. */
#define PCAPNG_OPTION_ROOM(len) (4 + PCAPNG_PADDED(len))

enum pcapng_block {
	PCAPNG_INTERFACE = 1,
	PCAPNG_OBSOLETE_PACKET = 2,
	PCAPNG_SIMPLE_PACKET = 3,
	PCAPNG_NAMES = 4,
	PCAPNG_STATISTICS = 5,
	PCAPNG_PACKET = 6,
	PCAPNG_SECRETS = 10,
	PCAPNG_SECTION = 0x0a0d0d0a,
};

enum pcapng_option {
	PCAPNG_END = 0,
	PCAPNG_COMMENT = 1,
	PCAPNG_CUSTOM_TEXT = 2988, /* these two are a vendor's, who allows copies */
	PCAPNG_CUSTOM_BYTES = 2989,
	PCAPNG_SHB_HARDWARE = 2,
	PCAPNG_SHB_OS = 3,
	PCAPNG_SHB_USERAPPL = 4,
	PCAPNG_IF_NAME = 2,
	PCAPNG_IF_DESCRIPTION = 3,
	PCAPNG_IF_MACADDR = 6,
	PCAPNG_IF_EUIADDR = 7,
	PCAPNG_IF_SPEED = 8,
	PCAPNG_IF_TSRESOL = 9,
	PCAPNG_IF_FILTER = 11,
	PCAPNG_IF_OS = 12,
	PCAPNG_IF_FCSLEN = 13,
	PCAPNG_IF_TSOFFSET = 14,
	PCAPNG_IF_HARDWARE = 15,
	PCAPNG_IF_TXSPEED = 16,
	PCAPNG_IF_RXSPEED = 17,
	PCAPNG_IF_TZNAME = 18,
	PCAPNG_EPB_FLAGS = 2, /* its lowest two bits are an enum ipring_direction */
	PCAPNG_EPB_DROPCOUNT = 4,
	PCAPNG_EPB_PACKETID = 5,
	PCAPNG_EPB_QUEUE = 6,
	PCAPNG_EPB_VERDICT = 7,
	PCAPNG_EPB_PROCESS = 8,
	/* Where dumpcap puts, and Wireshark looks for, what OSDROP is meant for. */
	PCAPNG_ISB_IFDROP = 5,
	PCAPNG_ISB_OSDROP = 7,
};

/* Begins the comment on a file of a series, which write/output_files.h describes. */
#define PCAPNG_SERIES_COMMENT "series="

/* Begins the comment on an interface that tells whose it is. A hash follows, in hexadecimal. */
#define PCAPNG_HOST_COMMENT "host="
#define PCAPNG_HOST_DIGITS  16

/* Begins the comment on an offloaded packet. The number of segments follows. */
#define PCAPNG_SEGMENTS_COMMENT "segs="

/* The comment on a packet that the kernel dropped. Its second part may be absent. */
#define PCAPNG_DROP_COMMENT "drop_reason="
#define PCAPNG_DROP_AT	    " drop_at="

/*
 * A packet's owner is a comment, since Wireshark shows comments and keeps them when it saves:
 *
 *   pid=812 comm=curl uid=1000 container=4f797c539e6c cg=9d2c51e0 from=00000000000004d2
 *
 * The last field is the connection, after "from" or "to" the owner. A cgroup's path is too long for
 * every packet, so "cg" is a tag for it. A packet with a second comment, "cgroup=PATH", puts that
 * path in the slot tag % PCAPNG_CGROUP_SLOTS for itself and those that follow. The writer tells a
 * path whenever its slot holds another. In names and paths, \xNN stands for any byte.
 *
 * The path may be followed by " container=ID", where it is empty and so names none, and by
 * " hostname=NAME". An owner without a pid has 0, and one without a uid lacks that field.
 */
#define PCAPNG_OWNER_COMMENT	 "pid="
#define PCAPNG_OWNER_COMM	 " comm="
#define PCAPNG_OWNER_UID	 " uid="
#define PCAPNG_OWNER_CONTAINER	 " container="
#define PCAPNG_OWNER_TAG	 " cg="
#define PCAPNG_OWNER_FROM	 " from="
#define PCAPNG_OWNER_TO		 " to="
#define PCAPNG_CONNECTION_DIGITS 16
#define PCAPNG_CGROUP_COMMENT	 "cgroup="
#define PCAPNG_CGROUP_HOSTNAME	 " hostname="
#define PCAPNG_CGROUP_SLOTS	 4096
/* The kernel's limits, in bytes before escaping. */
#define PCAPNG_COMM_MAX	    15
#define PCAPNG_CGROUP_MAX   4096
#define PCAPNG_HOSTNAME_MAX 64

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

/* Whether this option of a section is a comment that begins so. */
static inline bool pcapng_comment_begins(const struct ipring_annotation *option, const char *text)
{
	const uint16_t code = PCAPNG_COMMENT;

	return option->len >= PCAPNG_OPTION_ROOM(strlen(text)) &&
	       !memcmp(option->bytes, &code, sizeof(code)) &&
	       !memcmp(option->bytes + PCAPNG_OPTION_ROOM(0), text, strlen(text));
}
