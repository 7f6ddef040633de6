// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Programs that share a hook with ipring. */
#include "vmlinux.h"

#include <bpf/bpf_helpers.h>

#define TC_DROP 2

char LICENSE[] SEC("license") = "Dual BSD/GPL";

__u64 seen;

SEC("tc") int count_and_drop(struct __sk_buff *skb)
{
	__sync_fetch_and_add(&seen, 1);
	return TC_DROP;
}

SEC("xdp") int xdp_pass(struct xdp_md *xdp)
{
	return XDP_PASS;
}
