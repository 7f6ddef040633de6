/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The kernel's inner types that tell where a discarded packet was. libbpf finds each field. */
#ifndef IPRING_DROPS_KERNEL_H
#define IPRING_DROPS_KERNEL_H

enum { PACKET_BROADCAST = 1, PACKET_MULTICAST = 2, PACKET_OUTGOING = 4 };
enum { SOCK_RAW = 3, SKB_DST_NOREF = 1 };

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct ns_common {
	unsigned int inum;
};

struct net {
	struct ns_common ns;
};

struct net_device {
	int ifindex;
	struct {
		struct net *net;
	} nd_net;
};

struct dst_entry {
	struct net_device *dev;
};

struct sock_common {
	struct {
		struct net *net;
	} skc_net;
	struct {
		__s64 counter;
	} skc_cookie;
};

struct sock {
	struct sock_common __sk_common;
	__u16 sk_type;
};

struct nsproxy {
	struct net *net_ns;
};

struct task_struct {
	struct nsproxy *nsproxy;
};

struct sk_buff {
	struct net_device *dev;
	struct sock *sk;
	unsigned long _skb_refdst;
	unsigned int len, data_len;
	__u8 pkt_type : 3;
	int skb_iif;
	__be16 protocol;
	__u16 network_header, mac_header;
	unsigned int tail, end;
	unsigned char *head, *data;
};

struct skb_shared_info {
	unsigned short gso_segs;
};

/* It has this field where the tracepoint has a fourth argument, from Linux 6.11. */
struct trace_event_raw_kfree_skb {
	void *rx_sk;
};

#pragma clang attribute pop

#endif
