/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Two small programs that tell the reader about the host, at the moment when it is true. */
#ifndef IPRING_HOST_H
#define IPRING_HOST_H

#define RTM_DELLINK 17
#define KEEP_ALL    (-1)

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct departure));
	__uint(max_entries, DEPARTURE_BUCKETS);
} departures SEC(".maps");

/* The start of a netlink message about an interface: struct nlmsghdr, then struct ifinfomsg. */
struct link_event {
	__u32 length;
	__u16 type;
	__u8 unused_6[10];
	__u8 family;
	__u8 unused_17[3];
	__u32 ifindex;
};

/*
 * A hook moves with its interface to another namespace, whose traffic is not ours to record. This
 * filters the socket that gets the netlink event of the move, so it runs even while ipring is
 * suspended.
 */
SEC("socket") int ipring_links(struct __sk_buff *skb)
{
	struct departure *departure;
	struct link_event event;
	__u32 bucket;

	/* With a family, the message is only about a port leaving a bridge. */
	if (bpf_skb_load_bytes(skb, 0, &event, sizeof(event)) || event.type != RTM_DELLINK ||
	    event.family)
		return KEEP_ALL;
	bucket = event.ifindex % DEPARTURE_BUCKETS;
	departure = bpf_map_lookup_elem(&departures, &bucket);
	if (departure) {
		departure->ifindex = event.ifindex;
		departure->boot_ns = bpf_ktime_get_boot_ns();
		atomic_add(&control.epoch, 1);
	}
	return KEEP_ALL;
}

/* The reader runs this to compare clocks, since a time namespace shifts its own. */
SEC("socket") int ipring_clock(struct __sk_buff *skb __attribute__((unused)))
{
	control.boot_ns = bpf_ktime_get_boot_ns();
	return 0;
}

#endif
