/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What the kernel side writes for libipring to read. Fields are in host byte order. */
#ifndef IPRING_RECORD_H
#define IPRING_RECORD_H

#ifndef __VMLINUX_H__
#include <linux/types.h>
#endif

#include "protocols.h"

enum record_direction { RECORD_IN = 1, RECORD_OUT = 2 };

/* Each has the bit of that number in enum ipring_families. */
enum family { FAMILY_IPV4, FAMILY_IPV6, FAMILY_OTHER, FAMILY_COUNT };

static inline __attribute__((__always_inline__)) enum family family_of_type(__u64 ethertype)
{
	if (__builtin_expect(ethertype == TYPE_IPV4, 1))
		return FAMILY_IPV4;
	return ethertype == TYPE_IPV6 ? FAMILY_IPV6 : FAMILY_OTHER;
}

/* What follows a record's header. */
enum record_kind {
	RECORD_PACKET,		     /* link_len bytes of link header, then the IPv4 packet */
	RECORD_PACKET_IPV6,	     /* the same with an IPv6 packet */
	RECORD_PACKET_WITH_METADATA, /* struct metadata, then the same with a packet of any type */
	RECORD_PACKET_UNREAD,	     /* nothing: the packet's bytes could not be copied */
	RECORD_DISCARDED,	     /* struct discard, then a packet as after the metadata */
};

/* Kind and direction share a byte, so that a plain packet takes one store and one comparison. */
#define RECORD_TYPE(kind, direction) ((kind) << 2 | (direction))
#define RECORD_KIND(type)	     ((type) >> 2)
#define RECORD_DIRECTION(type)	     ((type) & 3)

/*
 * The header of every record. length bytes follow, then padding to a multiple of 8. Batching and
 * ordering look only at boot_ns and length, so they serve any kind.
 */
struct record {
	__u64 boot_ns;
	__u32 ifindex;
	__u32 wire_len; /* from the IP header to the end of the frame */
	__u32 length;
	__u16 segments; /* 0 unless the packet is GSO or GRO */
	__u8 link_len;
	__u8 type; /* RECORD_TYPE() */
};
_Static_assert(sizeof(struct record) == 24, "the record has hidden padding");

#define RECORD_SIZE(length) ((sizeof(struct record) + (length) + 7) & ~7UL)

/* What is known of a packet besides its bytes. An IP packet goes without if the rest is 0. */
struct metadata {
	__u16 type;	 /* the EtherType */
	__u8 decrypted;	 /* by IPsec */
	__u8 unfiltered; /* a tunnel's packet, which the reader judges by all its layers */
	/* 0 unless it has part of a hello. Then the bytes past these serve only for the name. */
	__u32 shown;
} __attribute__((aligned(8)));
_Static_assert(sizeof(struct metadata) == 8, "the metadata has hidden padding");

/* Why and where the kernel discarded a packet. */
struct discard {
	__u64 location; /* an address in the function */
	__u64 socket;	/* the address of the one that sent it or was to get it, or 0 */
	__u64 cookie;	/* of that socket; only with owners */
	__u32 reason;	/* the running kernel's number */
	__u16 type;	/* the EtherType */
	__u16 padding;
};

#define NO_IFINDEX 0xffffffff /* in the record of a discarded packet that has no interface */

/* The most that a record takes if it has this many of a packet's bytes. */
#define RECORD_ROOM(captured) RECORD_SIZE(sizeof(struct metadata) + (captured))

/*
 * A position names a byte of one CPU's stream of records: the batch's number above
 * POSITION_BITS, the offset in that batch below. It only grows, so the reader, which may meet a
 * record both in the CPU's buffer and in the ring, can tell what it has already delivered.
 */
#define POSITION_BITS		 20
#define POSITION_OFFSET_MASK	 ((1ULL << POSITION_BITS) - 1)
#define POSITION_BUSY		 1ULL /* in cpu_buffer.state: a record is being written */
#define POSITION_OFFSET(at)	 ((at) & POSITION_OFFSET_MASK & ~POSITION_BUSY)
#define POSITION_BATCH_START(at) ((at) & ~POSITION_OFFSET_MASK)
#define POSITION_NEXT_BATCH(at)	 (((at) | POSITION_OFFSET_MASK) + 1)

/* One entry of the ring: consecutive records of one CPU. */
struct batch {
	__u64 position;
	__u32 cpu;
	__u32 length;
	__u8 records[];
};
_Static_assert(sizeof(struct batch) == 16, "the batch has hidden padding");

/* Where a CPU gathers its next batch. The reader maps it, to get at a batch that is not full. */
struct cpu_buffer {
	__u64 state; /* the position after the last whole record, and POSITION_BUSY */
	__u64 dropped;
	__u64 passed_over[FAMILY_COUNT]; /* frames of the families that are not wanted */
	__u64 tick, tick_ns; /* with low precision: when the clock was last read, and its time */
	struct batch batch;
};
_Static_assert(sizeof(struct cpu_buffer) == 72, "the per-CPU buffer has hidden padding");

/* The packets of one flow on one CPU, since the last round. */
struct sum {
	__u64 addresses[4];	 /* the source and then the destination, as in the IP header */
	__u64 ports_and_ifindex; /* from the top: source port, destination port, interface */
	__u64 boot_ns;		 /* of the first packet */
	__u64 volume;		 /* SUM_VOLUME() */
	__u32 packets;		 /* as the hook saw them, so an offloaded one counts once */
	__u32 traits;		 /* SUM_TRAITS() */
};
_Static_assert(sizeof(struct sum) == 64, "a sum is not one cache line");

/* The bytes on the wire, and above them the segments beyond each offloaded packet's first. */
#define SUM_BYTES_BITS			  36
#define SUM_VOLUME(bytes, extra_segments) ((__u64)(extra_segments) << SUM_BYTES_BITS | (bytes))
#define SUM_BYTES(volume)		  ((volume) & ((1ULL << SUM_BYTES_BITS) - 1))
#define SUM_EXTRA_SEGMENTS(volume)	  ((volume) >> SUM_BYTES_BITS)
/* The top bit of each part. The bytes reach theirs before the count of packets can wrap. */
#define SUM_IS_FULL(volume) ((volume) & (1ULL << 63 | 1ULL << (SUM_BYTES_BITS - 1)))

/* The rest of a flow's key, and above it the TCP flags that were seen. Types take 3 bits. */
#define SUM_TRAITS(tcp_flags, is_tcp, type, tos) \
	((tcp_flags) << 24 | (is_tcp) << 11 | (type) << 8 | (tos))
#define SUM_VLAN_TRAIT(tag)   (((tag) & 0xfff) << 12)
#define SUM_KEY(traits)	      ((traits) & 0xffffff)
#define SUM_TCP_FLAGS(traits) ((traits) >> 24)
#define SUM_VLAN(traits)      ((traits) >> 12 & 0xfff)
#define SUM_IS_TCP(traits)    ((traits) >> 11 & 1)
#define SUM_TYPE(traits)      ((traits) >> 8 & 7)
#define SUM_TOS(traits)	      ((traits) & 0xff)

#define SUM_TAGS_PER_WORD 4
#define SUM_BUCKET_BITS	  11
#define SUM_BUCKETS	  (1 << SUM_BUCKET_BITS)

/* Each CPU has two. It adds to one, while the reader empties the other. */
struct sum_table {
	/* 0 for a free bucket. Else a few bits of the hash, which turn most other flows away. */
	union {
		__u16 tags[SUM_BUCKETS];
		__u64 tag_words[SUM_BUCKETS / SUM_TAGS_PER_WORD];
	};
	__u16 candidates[SUM_BUCKETS]; /* the tag of a flow that hashed here and had no bucket */
	struct sum sums[SUM_BUCKETS];
	__u64 random __attribute__((aligned(sizeof(struct sum))));
};

enum wake {
	WAKE_NEVER, /* the reader has been woken */
	WAKE_ON_BACKLOG,
	WAKE_ON_PACKET,
};

/* One load gets both, so a hook that sees the reader's new table also sees its request. */
union request {
	struct {
		__u32 wake;
		__u32 table; /* which of its two each CPU adds to */
	};
	__u64 both;
};

struct control {
	union request request;
	__u64 boot_ns; /* when ipring_clock() last ran */
	__u64 epoch;   /* a new one makes each CPU read the clock, even within a tick */
	__u32 enabled;
	__u32 saw_ipsec;
};

/* When an interface last left the namespace, kept at its index modulo DEPARTURE_BUCKETS. */
struct departure {
	__u64 boot_ns;
	__u32 ifindex;
	__u32 padding;
};

#define DEPARTURE_BUCKETS 4096

/* Drops are also counted by interface, at its index modulo this. */
#define DROP_BUCKETS 16384

#endif
