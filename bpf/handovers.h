/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A sum has one owner, that of its first packet. So a flow that may have changed hands is not
 * summed for the rest of the round. It is known by its remote port, which NAT leaves alone.
 */
#ifndef IPRING_HANDOVERS_H
#define IPRING_HANDOVERS_H

#ifndef __VMLINUX_H__
#include <linux/types.h>
#endif

#define HANDOVER_PORTS 4096

/* The marks are numbers of rounds. */
struct handovers {
	__u32 mark;	  /* to set */
	__u32 valid_from; /* lower marks are of earlier rounds */
	__u32 any_udp;	  /* for a socket that has no one remote port */
	__u32 ports[HANDOVER_PORTS];
};

#ifdef __bpf__
/* The capture's programs and those of the sockets share it. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct handovers));
	__uint(max_entries, 1);
} handovers SEC(".maps");

static __always_inline struct handovers *find_handovers(void)
{
	return bpf_map_lookup_elem(&handovers, &(__u32){ 0 });
}

static __always_inline void mark_handover(__u64 remote_port)
{
	struct handovers *marks = find_handovers();

	opaque(remote_port);
	if (marks && remote_port)
		marks->ports[remote_port % HANDOVER_PORTS] = marks->mark;
	else if (marks)
		marks->any_udp = marks->mark;
}
#endif

#endif
