/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What the loader tells the kernel side, and what the kernel side shows to a filter. */
#ifndef IPRING_SETTINGS_H
#define IPRING_SETTINGS_H

#include "record.h"

/* What capture_fast() may do, summed up from the other settings so that it tests only one. */
enum fast_path {
	FAST_PATH_NONE,
	FAST_PATH_HEADERS,
	FAST_PATH_UNLESS_RULE,
	FAST_PATH_FRAMES,
	FAST_PATH_SUMS
};

/* Fixed before loading, so that the verifier removes the code of whatever is off. */
struct settings {
	__u32 snaplen;	   /* 0 for headers only */
	__u32 keep_max;	   /* no packet has more captured bytes */
	__u32 batch_limit; /* a batch is full from this length on */
	__u32 batched_max; /* a packet with more captured bytes goes to the ring by itself */
	__u32 ring_size;
	__u32 backlog_limit;
	__u32 filter_needs;
	__u32 inner_extra; /* bytes after a tunnel's innermost headers, for the reader's filter */
	__u8 keep_rules;   /* a bit for each enum keep_rule that is on */
	__u8 keep_link;
	__u8 filter;
	__u8 drops_by_interface;
	__u8 atomics; /* stores can be reordered, or hooks can preempt each other */
	__u8 xdp_frags;
	__u8 fast_path;
	__u8 mark_decrypted;
	__u8 families; /* a bit for each enum family that is wanted */
	__u8 owners;
	__u8 udp_is_vxlan;
	__u8 low_precision;
};
_Static_assert(sizeof(struct settings) == 44, "the settings have hidden padding");

#define CORE_REASONS_MAX 256

/* The same for drops.bpf.c alone. */
struct drop_settings {
	__u32 netns;	    /* the inode of the one that is watched */
	__u32 first_buffer; /* the hooks have those before it */
	__u32 plain_max;    /* bytes to copy of TCP or UDP right after the IP header */
	__u32 unspecified, udp_checksum, ipv6_off, no_route; /* the numbers of these reasons */
	__u8 directions; /* a bit for each enum record_direction */
	__u8 keep_link;
	__u8 routine[CORE_REASONS_MAX]; /* by reason: such a packet is no loss */
};

/* The reader's question to the kernel, and the answer. */
struct function_query {
	__u64 address;
	char name[64];
};

#define META_LABELS_MAX 4

/* What a filter can ask about a packet besides its bytes. */
enum meta_field {
	META_OUTER_VLAN,
	META_INNER_VLAN,
	META_DIRECTION,
	META_IFINDEX,
	META_ETHERTYPE, /* only of a frame that is not IP */
	META_PPPOE_SESSION,
	META_MPLS_LABEL, /* the outermost, and then the others */
	META_COUNT = META_MPLS_LABEL + META_LABELS_MAX
};

/* The marks by which the loader knows the function and the instruction that a filter replaces. */
#define FILTER_STUB_MARK (-0x7e5a57ab)
#define INLINE_STUB_MARK (-0x7e5a57ac)

/* How a filter's inline code comes back. If a frame does not match, it ends the hook itself. */
enum inline_verdict { INLINE_UNDECIDED, INLINE_MATCHED };

#define META_NO_VLAN  0xffff
#define META_NO_ENCAP 0xffffffff

/*
 * A filter reads the start of a packet directly: IPv4's fixed header, and of any other family this
 * much, which holds IPv6's header and the start of the next.
 */
#define FILTER_START_LEN (IPV6_LEN + 16)

/* The parts of a filter_view that are filled only for a filter that needs them. */
enum filter_needs {
	NEEDS_METADATA = (1 << META_COUNT) - 1, /* a bit for each */
	NEEDS_VLAN = 1 << META_OUTER_VLAN | 1 << META_INNER_VLAN,
	NEEDS_ENCAP = NEEDS_METADATA & -(1 << META_PPPOE_SESSION),
	NEEDS_LINK = 1 << META_COUNT,
	NEEDS_TRANSPORT = NEEDS_LINK << 1,
	NEEDS_ANY_BYTE = NEEDS_LINK << 2,
};

/* With its start, a packet as the filter sees it: an Ethernet frame without tags or wrapper. */
struct filter_view {
	__u8 link[16];
	__u8 transport[16]; /* what follows the IPv4 header */
	__s64 transport_len;
	__u32 length;
	__u32 network; /* where the IP header really is */
	__u32 metadata[META_COUNT];
	void *ctx;
};

#endif
