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

struct socket_event {
	__u64 boot_ns;
	__u64 socket;	  /* its cookie, which is never reused */
	__u64 address_id; /* stands for the cookie until it has one: a scan cannot make it */
	__u8 kind;
	__u8 how; /* enum use or enum flow_start */
	__u8 padding[6];
};

enum use {
	USE_CREATED,
	USE_HELD, /* the scan has found it open */
	USE_CLOSED,
	USE_SENT,
	USE_READ,
	USE_READ_IN_TURN, /* a datagram, after another process read one at an unknown time */
};

/* A socket has another user. */
struct user_event {
	struct socket_event head;
	__u64 process;
	__u64 active_ns; /* when the previous user last used it; 0 for never */
};

enum flow_start {
	FLOW_SENT,
	FLOW_RECEIVED,
	FLOW_OFFERED, /* a listener has answered a SYN */
	FLOW_OLD,     /* found by the scan or at close, so its start is unknown */
};

/* A socket is one end of a flow. */
struct flow_event {
	struct socket_event head;
	struct tuple tuple; /* as the socket sends */
	__u32 dedup_index;  /* into dedup_cache.flows */
	__u32 netns;	    /* the low half of its cookie */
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

/*
 * Two sockets may write one entry at once, so each word that suppresses an event includes a cookie.
 */
struct dedup_socket {
	__u64 user;	 /* the process plus the socket */
	__u64 connected; /* the TCP socket whose flow event has been emitted */
	__u64 socket;	 /* of the last user event; active_ns is this socket's */
	__u64 active_ns; /* by the monotonic clock; for datagrams only whether any was read */
};

/* Each way is 32 bits of a tuple's hash, above the low half of its datagram socket's cookie. */
struct dedup_flow {
	__u64 ways[DEDUP_FLOW_WAYS];
};

/* The reader maps this, and clears the entries of what it has forgotten. */
struct dedup_cache {
	struct dedup_socket sockets[DEDUP_SOCKETS];
	struct dedup_flow flows[DEDUP_FLOWS];
	__u64 processes[DEDUP_PROCESSES];
	__u64 lost_ns; /* when an event first found the ring full, or 0 */
};

/* Fixed before loading. */
struct scope {
	__u64 root_cgroup; /* the id of the one that the programs are attached to */
	__u32 pid_namespace;
	__u32 netns; /* the watched one, as in an event */
};

#endif
