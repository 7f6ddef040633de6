/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * What the programs on sockets tell the reader, which joins it to packets. See docs/owners.md.
 * Each thing is told once: the memos hold what has been told, and what they lose is told again.
 */
#ifndef IPRING_CLUE_H
#define IPRING_CLUE_H

#include "../tuple.h"

#define CLUE_RING_SIZE (8 << 20)

enum clue_kind { CLUE_PROCESS, CLUE_USER, CLUE_FLOW, CLUE_CLOSE };

struct clue {
	__u64 boot_ns;
	__u64 socket;	/* its cookie, which is never reused */
	__u64 stand_in; /* names it in a scan if it has no cookie yet, which a scan cannot give it
			 */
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
	USE_READ_IN_TURN, /* a datagram, after another process read at a time that is not known */
};

/* A socket has another user. */
struct user_clue {
	struct clue clue;
	__u64 process;
	__u64 active_ns; /* when the one before last used it; 0 for never */
};

enum flow_start {
	FLOW_SENT,
	FLOW_RECEIVED,
	FLOW_OFFERED, /* a listener has answered a SYN */
	FLOW_OLD,     /* some time ago */
};

/* A socket is one end of a flow. */
struct flow_clue {
	struct clue clue;
	struct tuple tuple; /* as the socket sends */
	__u32 memo;	    /* its place among the flows' memos */
	__u32 netns;	    /* the low half of its cookie */
};

#define CGROUP_DEPTH_MAX 32
#define CGROUP_PATH_MAX	 768
#define CGROUP_NAME_MAX	 256
#define CGROUP_UNKNOWN	 0xffffffff /* outside the cgroup namespace, or beyond those limits */

/* Comes before the first user_clue that names the process. */
struct process_clue {
	struct clue clue;
	__u64 process; /* changes with any of the rest; never 0 */
	__u32 pid, uid;
	char comm[16];
	__u32 cgroup_len;
	char cgroup[CGROUP_PATH_MAX +
		    CGROUP_NAME_MAX]; /* names from the leaf up, each with a NUL */
};

#define SOCKET_MEMOS   (1 << 17)
#define FLOW_MEMOS     (1 << 16)
#define FLOW_MEMO_WAYS 4
#define PROCESS_MEMOS  (1 << 12)

#define SOCKET_MEMO(socket)   ((socket) % SOCKET_MEMOS)
#define PROCESS_MEMO(process) (((process) >> 32) % PROCESS_MEMOS)

/* Two sockets may write one memo at once, so the words that silence a clue each name their own. */
struct socket_memo {
	__u64 user;	 /* the process plus the socket */
	__u64 connected; /* the TCP socket whose flow has been told */
	__u64 socket;	 /* whose user has been told, and to which active_ns belongs */
	__u64 active_ns; /* by the monotonic clock; for datagrams only whether any was read */
};

/* Each has bits of a tuple's hash above those of the datagram socket that last had the tuple. */
struct flow_memo {
	__u64 ways[FLOW_MEMO_WAYS];
};

/* The reader maps this, and clears the memo of what it has forgotten. */
struct memos {
	struct socket_memo sockets[SOCKET_MEMOS];
	struct flow_memo flows[FLOW_MEMOS];
	__u64 processes[PROCESS_MEMOS];
	__u64 lost_ns; /* when a clue first found the ring full, or 0 */
};

/* Fixed before loading. */
struct scope {
	__u64 root_cgroup; /* the id of the one that the programs are attached to */
	__u32 pid_namespace;
	__u32 netns; /* the watched one, as in a clue */
};

#endif
