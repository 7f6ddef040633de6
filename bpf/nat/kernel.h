/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The kernel's types of connection tracking. They are in its own BTF even if tracking is a module,
 * since the flow dissector reads them.
 */
#ifndef IPRING_NAT_KERNEL_H
#define IPRING_NAT_KERNEL_H

enum { NFPROTO_IPV6 = 10, NFCT_INFOMASK = 7, IFF_LOOPBACK = 8 };
enum { IP_CT_ESTABLISHED = 0, IP_CT_NEW = 2 }; /* both in the original direction */
enum { IP_CT_DIR_ORIGINAL, IP_CT_DIR_REPLY };
enum { IPS_SEEN_REPLY = 1 << 1, IPS_SRC_NAT = 1 << 4, IPS_DST_NAT = 1 << 5 };

/* A copy of struct nf_conntrack_tuple. For ICMP, sport is the id and dport the type and code. */
struct tracked_tuple {
	__u32 src[4];
	__be16 sport;
	__u16 family;
	__u32 dst[4];
	__be16 dport;
	__u8 proto, direction;
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct nf_conntrack_tuple {
};

struct nf_conntrack_tuple_hash {
	void *hnnode;
	struct nf_conntrack_tuple tuple;
};

struct nf_conn {
	struct nf_conntrack_tuple_hash tuplehash[2];
	unsigned long status;
};

struct net {
	__u64 net_cookie;
};

struct net_device {
	unsigned int flags;
	struct {
		struct net *net;
	} nd_net;
};

struct sk_buff {
	struct net_device *dev;
	unsigned long _nfct;
	int skb_iif;
};

#pragma clang attribute pop

#endif
