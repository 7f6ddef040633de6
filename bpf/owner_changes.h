/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A sum has one owner, that of its first packet. So a flow that may have changed its owner is not
 * summed for the rest of the round. It is known by its remote port, which NAT leaves alone.
 */
#ifndef IPRING_OWNER_CHANGES_H
#define IPRING_OWNER_CHANGES_H

#ifndef __VMLINUX_H__
#include <linux/types.h>
#endif

#define OWNER_CHANGE_PORTS 4096

/* For each port, the number of the round in which an owner last changed. */
struct owner_changes {
	__u32 round;	  /* the current one */
	__u32 valid_from; /* a change in an earlier round no longer counts */
	__u32 any_udp;	  /* for a socket that has no one remote port */
	__u32 ports[OWNER_CHANGE_PORTS];
};

#ifdef __bpf__
/* The capture's programs and those of the sockets share it. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct owner_changes));
	__uint(max_entries, 1);
} owner_changes SEC(".maps");

static __always_inline struct owner_changes *find_owner_changes(void)
{
	return bpf_map_lookup_elem(&owner_changes, &(__u32){ 0 });
}

static __always_inline void note_owner_change(__u64 remote_port)
{
	struct owner_changes *changes = find_owner_changes();

	opaque(remote_port);
	if (changes && remote_port)
		changes->ports[remote_port % OWNER_CHANGE_PORTS] = changes->round;
	else if (changes)
		changes->any_udp = changes->round;
}
#endif

#endif
