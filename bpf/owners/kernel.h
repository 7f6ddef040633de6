/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The kernel's inner types, with only the fields that are read. libbpf finds where each field lies
 * in the running kernel.
 */
#ifndef IPRING_KERNEL_H
#define IPRING_KERNEL_H

enum { AF_INET = 2, AF_INET6 = 10 };
enum { IPPROTO_MPTCP = 262 };
enum { SOCK_STREAM = 1, SOCK_DGRAM = 2 };
enum { TCP_SYN_SENT = 2, TCP_FIN_WAIT1 = 4, TCP_CLOSE = 7, TCP_LAST_ACK = 9, TCP_LISTEN = 10 };
enum { PACKET_TO_HOST = 0, NET_DEVICE_ALIGNMENT = 32 };
enum skb_drop_reason { SKB_DROP_REASON_NO_SOCKET = 1 };
enum { PF_KTHREAD = 0x00200000 };
enum { LOOPBACK_IFINDEX = 1, ROOT_CGROUP_ID = 1, PID_NAMESPACE_DEPTH_MAX = 32 };

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct kernfs_node {
	const char *name;
	__u64 id;
};

struct cgroup_subsys_state {
	struct cgroup *cgroup;
	struct cgroup_subsys_state *parent;
};

struct cgroup {
	struct cgroup_subsys_state self;
	struct kernfs_node *kn;
};

struct css_set {
	struct cgroup *dfl_cgrp;
};

struct ns_common {
	unsigned int inum;
};

struct pid_namespace {
	struct ns_common ns;
};

struct upid {
	int nr;
	struct pid_namespace *ns;
};

struct pid {
	unsigned int level;
	struct upid numbers[1];
};

struct cred {
	struct {
		__u32 val;
	} euid;
};

struct file;

struct fdtable {
	unsigned int max_fds;
	struct file **fd;
};

struct files_struct {
	struct fdtable *fdt;
};

struct task_struct {
	unsigned int flags;
	int tgid;
	__u64 start_time;
	char comm[16];
	struct task_struct *group_leader;
	const struct cred *real_cred;
	struct css_set *cgroups;
	struct pid *thread_pid;
	struct files_struct *files;
};

/* The first and third arguments of a system call. */
struct pt_regs___x86 {
	unsigned long di, dx;
};

struct pt_regs___arm64 {
	__u64 orig_x0;
	__u64 regs[31];
};

struct net {
	__u64 net_cookie;
};

struct in6_addr {
	union {
		__u8 u6_addr8[16];
	} in6_u;
};

struct sock_common {
	__be32 skc_daddr, skc_rcv_saddr;
	__be16 skc_dport;
	__u16 skc_num;
	unsigned short skc_family;
	unsigned char skc_state;
	struct {
		struct net *net;
	} skc_net;
	struct in6_addr skc_v6_daddr, skc_v6_rcv_saddr;
	struct {
		__s64 counter;
	} skc_cookie;
};

struct sock {
	struct sock_common __sk_common;
	struct {
		int owned;
	} sk_lock;
	__u8 sk_kern_sock : 1;
	__u16 sk_type, sk_protocol;
	struct socket *sk_socket;
	struct {
		struct cgroup *cgroup;
	} sk_cgrp_data;
};

struct socket {
	struct file *file;
	struct sock *sk;
};

struct net_device {
	int ifindex;
	struct {
		struct net *net;
	} nd_net;
};

struct sk_buff {
	struct net_device *dev;
	__u16 transport_header, network_header;
	unsigned char *head;
};

#pragma clang attribute pop

struct bpf_iter_meta {
	struct seq_file *seq;
};

struct bpf_iter__task_file {
	struct bpf_iter_meta *meta;
	struct task_struct *task;
	__u64 fd;
	struct file *file;
};

struct bpf_sock {
	__u32 unused_0[2];
	__u32 type;
	__u32 unused_1[15];
	__u32 state;
};

#endif
