/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* All that the kernel side and libipring share. Fields are in host byte order. */
#ifndef IPRING_RECORD_H
#define IPRING_RECORD_H

#ifndef __VMLINUX_H__
#include <linux/types.h>
#endif

#define FRAME_MAX	262144
#define ETHER_ADDRS_LEN 12
#define ETHER_LEN	14
#define VLAN_TAG_LEN	4
#define VLAN_TAGS_MAX	2
#define VLAN_ID_MASK	0x0fff
#define IPV4_MIN_LEN	20
#define IPV4_MORE	0x2000
#define IPV4_OFFSET	0x1fff
#define TCP_MIN_LEN	20
#define UDP_LEN		8
#define ICMP_LEN	8
#define SCTP_LEN	12
#define DNS_PORT	53
#define MDNS_PORT	5353

/* Unreachable, source quench, redirect, time exceeded, parameter problem. */
#define IS_ICMP_ERROR(type) \
	((type) < 32 && (1 << 3 | 1 << 4 | 1 << 5 | 1 << 11 | 1 << 12) >> (type)&1)
#define IS_DNS_PORT(port)  ((port) == DNS_PORT || (port) == MDNS_PORT)
#define IS_VLAN_TYPE(type) ((type) == 0x8100 || (type) == 0x88a8 || (type) == 0x9100)

/* In record.direction. RECORD_DECRYPTED may be added to RECORD_IN. */
enum { RECORD_IN = 1, RECORD_OUT = 2, RECORD_DECRYPTED = 4 };

/* One packet. Its captured bytes follow, then padding to a multiple of 8. */
struct record {
	__u64 boot_ns;
	__u32 ifindex;
	__u32 wire_len; /* from the IP header to the end of the frame */
	__u32 captured; /* link_len bytes of link header, then the IP packet */
	__u16 segments; /* 0 unless the packet is GSO or GRO */
	__u8 link_len;
	__u8 direction;
};
_Static_assert(sizeof(struct record) == 24, "the record has hidden padding");

#define RECORD_SIZE(captured) ((sizeof(struct record) + (captured) + 7) & ~7UL)

/*
 * A position names a byte of one CPU's stream of records: the batch's number above
 * POSITION_BITS, the offset in that batch below. It only grows, so the reader, which may meet a
 * record both in the CPU's tray and in the ring, can tell what it has already delivered.
 */
#define POSITION_BITS		 20
#define POSITION_OFFSET_MASK	 ((1ULL << POSITION_BITS) - 1)
#define POSITION_BUSY		 1ULL /* in cpu_tray.state: a record is being written */
#define POSITION_OFFSET(at)	 ((at)&POSITION_OFFSET_MASK & ~POSITION_BUSY)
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
struct cpu_tray {
	__u64 state; /* the position after the last whole record, and POSITION_BUSY */
	__u64 dropped;
	struct batch batch;
};
_Static_assert(sizeof(struct cpu_tray) == 32, "the tray has hidden padding");

enum wake {
	WAKE_NEVER, /* the reader has been woken */
	WAKE_ON_BACKLOG,
	WAKE_ON_PACKET,
};

struct control {
	__u32 enabled;
	__u32 wake;
	__u64 boot_ns; /* when ipring_clock() last ran */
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

/* What capture_plain() may do, summed up from the other settings so that it tests only one. */
enum short_cut { SHORT_CUT_NONE, SHORT_CUT_HEADERS, SHORT_CUT_UNLESS_DNS, SHORT_CUT_FRAMES };

/* Where the filter runs; bpf/filter.h says why there are two places. */
enum filter_place { FILTER_NONE, FILTER_IN_PASSING, FILTER_UP_FRONT };

/* Fixed before loading, so that the verifier removes the code of whatever is off. */
struct settings {
	__u32 snaplen;	   /* 0 for headers only */
	__u32 batch_limit; /* a batch is full from this length on */
	__u32 batched_max; /* a packet with more captured bytes goes to the ring by itself */
	__u32 ring_size;
	__u32 backlog_limit;
	__u8 keep_link;
	__u8 keep_dns;
	__u8 keep_fragments;
	__u8 keep_icmp_quotes;
	__u8 filter; /* enum filter_place */
	__u8 filter_needs;
	__u8 drops_by_interface;
	__u8 atomics; /* stores can be reordered, or hooks can preempt each other */
	__u8 xdp_frags;
	__u8 short_cut;
	__u8 mark_decrypted;
	__u8 padding;
};
_Static_assert(sizeof(struct settings) == 32, "the settings have hidden padding");

/* What a filter can ask about a packet besides its bytes. */
enum filter_fact { FACT_OUTER_VLAN, FACT_INNER_VLAN, FACT_DIRECTION, FACT_IFINDEX, FACT_COUNT };

/* The constant by which the loader knows the function that a filter replaces. */
#define FILTER_STUB_MARK (-0x7e5a57ab)

#define FACT_NO_VLAN 0xffff

/* The parts of a filter_view that are filled only for a filter that needs them. */
enum filter_needs {
	NEEDS_FACTS = (1 << FACT_COUNT) - 1, /* a bit for each */
	NEEDS_VLAN = 1 << FACT_OUTER_VLAN | 1 << FACT_INNER_VLAN,
	NEEDS_LINK = 1 << FACT_COUNT,
	NEEDS_TRANSPORT = NEEDS_LINK << 1,
	NEEDS_ANY_BYTE = NEEDS_LINK << 2,
};

/* With the IP header, a packet as the filter sees it: an Ethernet frame without VLAN tags. */
struct filter_view {
	__u8 link[16];
	__u8 transport[16]; /* what follows the IP header */
	__s64 transport_len;
	__u32 length;
	__u32 network; /* where the IP header really is */
	__u32 facts[FACT_COUNT];
	void *ctx;
};

#endif
