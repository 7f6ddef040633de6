/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The events that the hooks on sockets send to the reader, which joins them to packets. See
 * docs/owners.md. A dedup cache suppresses repeats; an eviction only causes an event to be
 * repeated.
 */
#ifndef IPRING_EVENT_H
#define IPRING_EVENT_H

#include "../tuple.h"

#define EVENT_RING_SIZE (8 << 20)

enum event_kind { EVENT_PROCESS, EVENT_USER, EVENT_FLOW, EVENT_CLOSE };

#define ADDRESS_ID(address) __builtin_bswap64((address) * GOLDEN_RATIO)

struct socket_event {
	__u64 boot_ns;
	__u64 address_id; /* a hash of the socket's address, which a later socket may get */
	__u64 cookie;	  /* never reused; 0 until it has one, since a scan cannot make it */
	__u8 kind;
	__u8 how; /* enum use or enum flow_start */
	__u8 padding[6];
};

/* Only sending and reading are use. Until then, a socket is of those that hold it. */
enum use { USE_CREATED, USE_HELD, USE_SENT_OR_READ };

struct user_event {
	struct socket_event head;
	__u64 process;
};

enum flow_start {
	FLOW_SENT,
	FLOW_RECEIVED,
	FLOW_OFFERED, /* a listener has got a SYN */
	FLOW_OLD,     /* found by the scan, so its start is unknown */
	FLOW_ENDED,   /* a datagram has found no socket */
};

/*
 * No hook tells that a datagram socket is closed. So its flow is reported again in each lease of
 * about a second in which it has a packet.
 */
#define LEASE_BITS 30

/* A socket is one end of a flow. */
struct flow_event {
	struct socket_event head;
	struct tuple tuple; /* as the socket sends */
	__u32 netns;	    /* the low half of its cookie */
	__u32 link;	    /* the watched namespace's interface next to the socket, or 0 */
	__u8 member;	    /* it gets broadcasts or multicasts, as other sockets may too */
};

#define CGROUP_DEPTH_MAX 32
#define CGROUP_PATH_MAX	 768
#define CGROUP_NAME_MAX	 256
#define CGROUP_UNKNOWN	 0xffffffff /* outside the cgroup namespace, or beyond those limits */

/* Comes before the first user_event that names the process. */
struct process_event {
	struct socket_event head;
	__u64 process; /* changes with any of the rest; never 0 */
	__u32 pid, uid;
	char comm[16];
	char hostname[68]; /* empty for the host's own */
	__u32 cgroup_len;
	char cgroup[CGROUP_PATH_MAX +
		    CGROUP_NAME_MAX]; /* names from the leaf up, each with a NUL */
};

#define DEDUP_SOCKETS	(1 << 17)
#define DEDUP_FLOWS	(1 << 16)
#define DEDUP_FLOW_WAYS 4
#define DEDUP_PROCESSES (1 << 12)

#define DEDUP_SOCKET_INDEX(socket)   ((socket) % DEDUP_SOCKETS)
#define DEDUP_PROCESS_INDEX(process) (((process) >> 32) % DEDUP_PROCESSES)

/* Each way has parts of a tuple's hash, of its socket's cookie and of the lease's number. */
struct dedup_flow {
	__u64 ways[DEDUP_FLOW_WAYS];
};

/* The reader maps this, and clears the entries of what it has forgotten. */
struct dedup_cache {
	__u64 users[DEDUP_SOCKETS];	/* a cookie plus a process that has used the socket */
	__u64 connected[DEDUP_SOCKETS]; /* TCP sockets whose flow event has been emitted */
	struct dedup_flow flows[DEDUP_FLOWS];
	__u64 processes[DEDUP_PROCESSES];
	__u64 lost_ns; /* when an event first found the ring full, or 0 */
};

/* Fixed before loading. */
struct scope {
	__u64 root_cgroup; /* the id of the one that the programs are attached to */
	__u32 pid_namespace;
	__u32 netns; /* the watched one, as in an event */
	__u32 watches_loopback;
	__u32 tells_sends; /* the kernel has the tracepoint sock_send_length */
};

#endif
