// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Reports what NAT translates, from the conntrack entry that a packet carries when it is sent. */
#include "vmlinux.h"

#include "nat/kernel.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "idioms.h"

#include "nat/translation.h"

#define SET_BITS 13
#define WAYS	 4

#define ECHO_REQUEST   8
#define ECHO_REQUEST_6 128

char LICENSE[] SEC("license") = "Dual BSD/GPL";

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, TRANSLATION_RING_SIZE);
} translations SEC(".maps");

const volatile __u64 home; /* the watched namespace's cookie */
const volatile __u64 jiffies_per_second = 1;

/* A dedup cache: the hash of a translation over the second in which it was last reported. */
__u64 reported[1 << SET_BITS][WAYS];
__u64 lost_ns; /* when the ring was last full */

/* False for a protocol that has no owners. */
static __always_inline bool read_tuples(const struct nf_conn *entry, struct tuple tuples[NAT_SIDES])
{
	struct tracked_tuple first, reply;
	__u64 ipv6;

	bpf_core_read(&first, sizeof(first), &entry->tuplehash[IP_CT_DIR_ORIGINAL].tuple);
	bpf_core_read(&reply, sizeof(reply), &entry->tuplehash[IP_CT_DIR_REPLY].tuple);
	ipv6 = first.family == NFPROTO_IPV6;
	if (first.proto == (ipv6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP) &&
	    bpf_ntohs(first.dport) >> 8 == (ipv6 ? ECHO_REQUEST_6 : ECHO_REQUEST)) {
		first.dport = first.sport;
		reply.dport = reply.sport;
	} else if (first.proto != IPPROTO_TCP && first.proto != IPPROTO_UDP) {
		return false;
	}
	__builtin_memcpy(tuples[BEFORE_NAT].src, first.src, sizeof(first.src));
	__builtin_memcpy(tuples[BEFORE_NAT].dst, first.dst, sizeof(first.dst));
	__builtin_memcpy(tuples[AFTER_NAT].src, reply.dst, sizeof(reply.dst));
	__builtin_memcpy(tuples[AFTER_NAT].dst, reply.src, sizeof(reply.src));
	tuples[BEFORE_NAT].rest =
		rest_word(bpf_ntohs(first.sport), bpf_ntohs(first.dport), first.proto, ipv6);
	tuples[AFTER_NAT].rest =
		rest_word(bpf_ntohs(reply.dport), bpf_ntohs(reply.sport), first.proto, ipv6);
	return true;
}

static __always_inline __u64 hash_of(const struct tuple tuples[NAT_SIDES])
{
	const __u64 *words = (const __u64 *)tuples;
	__u64 hash = 0;

	for (__u64 i = 0; i < NAT_SIDES * sizeof(*tuples) / sizeof(*words); i++)
		hash = (hash ^ hash >> 32 ^ words[i]) * GOLDEN_RATIO;
	return hash;
}

static __always_inline bool report(struct translation *seen)
{
	/* The reader empties the ring in each round of packets, so only a backlog wakes it. */
	const bool backlog =
		bpf_ringbuf_query(&translations, BPF_RB_AVAIL_DATA) > TRANSLATION_RING_SIZE / 8;

	seen->boot_ns = bpf_ktime_get_boot_ns();
	if (!bpf_ringbuf_output(&translations, seen, sizeof(*seen),
				backlog ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP))
		return true;
	ONCE(lost_ns) = seen->boot_ns;
	return false;
}

static __always_inline void report_unless_known(struct translation *seen, bool is_syn)
{
	const __u64 hash = hash_of(seen->tuples);
	const __u16 second = bpf_jiffies64() / jiffies_per_second;
	const __u64 mark = hash << 16 | second;
	__u64 *set = reported[hash >> (64 - SET_BITS)], *spare = &set[hash >> 32 & (WAYS - 1)];

	for (int way = 0; way < WAYS; way++) {
		const __u64 known = ONCE(set[way]);

		if (known == mark && !is_syn)
			return;
		if (known == mark || (__u16)known != second)
			spare = &set[way];
	}
	if (report(seen))
		ONCE(*spare) = mark;
}

/* Loopback does not count, since replies cross it with the tuple from before NAT. */
static __always_inline bool is_from_host(const struct sk_buff *skb)
{
	const unsigned long state = skb->_nfct & NFCT_INFOMASK;

	return !skb->skb_iif && (state == IP_CT_NEW || state == IP_CT_ESTABLISHED) &&
	       !(skb->dev->flags & IFF_LOOPBACK);
}

/* Runs for each packet that any interface sends, just after tc. */
SEC("tp_btf/net_dev_queue") int ipring_nat(void **arguments)
{
	const struct sk_buff *skb = arguments[0];
	const struct nf_conn *entry;
	struct translation seen;
	unsigned long status;

	entry = (const struct nf_conn *)(skb->_nfct & ~(unsigned long)NFCT_INFOMASK);
	if (!entry || skb->dev->nd_net.net->net_cookie != home)
		return 0;
	/* The kernel sets these bits only if it has changed an address or a port. */
	status = BPF_CORE_READ(entry, status);
	if (!(status & (IPS_SRC_NAT | IPS_DST_NAT)) || !read_tuples(entry, seen.tuples))
		return 0;
	seen.from_host = is_from_host(skb);
	report_unless_known(&seen, seen.tuples->proto == IPPROTO_TCP && !(status & IPS_SEEN_REPLY));
	return 0;
}
