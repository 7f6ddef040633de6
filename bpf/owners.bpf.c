// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* The hooks on sockets. Their events say who uses each socket, and for which flows. */
#include "vmlinux.h"

#include "owners/kernel.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "idioms.h"
#include "protocols.h"

#include "owner_changes.h"
#include "owners/event.h"

#include "owners/emit.h"
#include "owners/process.h"
#include "owners/user.h"

#include "owners/flow.h"

#define ALLOW 1

#define TCP_RST 0x04

char LICENSE[] SEC("license") = "Dual BSD/GPL";
extern int LINUX_KERNEL_VERSION __kconfig;

SEC("cgroup/sock_create") int ipring_created(struct bpf_sock *sk)
{
	note_use(sk, bpf_get_socket_cookie(sk), USE_CREATED);
	return ALLOW;
}

/* Runs when the last descriptor is closed, before TCP sends its FIN. */
SEC("cgroup/sock_release") int ipring_closed(struct bpf_sock *sk)
{
	const struct socket_ref ref = { bpf_get_socket_cookie(sk), address_of(sk) };
	struct dedup_socket *cached = dedup_of(ref.cookie);
	struct socket_event *event;

	if (cached->socket != ref.cookie)
		note_use(sk, ref.cookie, USE_CLOSED);
	if (sk->type != SOCK_STREAM) {
		if (local_port_of(ref.sk))
			note_owner_change(remote_port_of(ref.sk));
	} else if (cached->connected != ref.cookie) {
		emit_old_connection(&ref);
	}
	event = reserve_event(sizeof(*event), EVENT_CLOSE, 0);
	if (event)
		submit_event_about(event, &ref);
	return ALLOW;
}

/* The helper is slow, and needed only to assign a cookie to a socket that has none. */
#define cookie_of(sk, asked_with) \
	((__u64)(sk)->__sk_common.skc_cookie.counter ?: bpf_get_socket_cookie(asked_with))

static __always_inline void note_segment(struct __sk_buff *skb, const struct tcp_sock *tcp)
{
	const struct sock *sk = (const struct sock *)tcp;
	const __u64 cookie = cookie_of(sk, skb);
	const __u8 state = sk->__sk_common.skc_state;
	const bool listener = state == TCP_LISTEN;

	/* Only a system call holds this lock. Timers and acknowledgements send without it. */
	if (likely(!listener) && sk->sk_lock.owned && note_sender(sk, cookie))
		note_tcp_activity(tcp, cookie);
	if (unlikely(listener || state == TCP_SYN_SENT || dedup_of(cookie)->connected != cookie))
		emit_connection(skb, &(struct socket_ref){ cookie, address_of(sk) },
				listener ? FLOW_OFFERED : FLOW_SENT);
}

SEC("cgroup_skb/egress") int ipring_sent(struct __sk_buff *skb)
{
	struct bpf_sock *sk = skb->sk;
	const struct tcp_sock *tcp;
	struct tuple tuple;

	if (unlikely(!sk))
		return ALLOW;
	tcp = bpf_skc_to_tcp_sock(sk);
	if (tcp && ((const struct sock *)tcp)->sk_type == SOCK_STREAM) {
		note_segment(skb, tcp);
	} else if (read_tuple(skb, &tuple)) {
		const __u64 cookie = bpf_get_socket_cookie(skb);

		note_sender(sk, cookie);
		note_datagram(skb, cookie, &tuple, FLOW_SENT);
	}
	return ALLOW;
}

/* Before Linux 6.6 an IPv6 SYN-ACK skips the egress hook, so the SYN makes the flow event. */
static __always_inline void note_ipv6_syn(struct __sk_buff *skb, const __u8 *transport,
					  struct tuple *tuple)
{
	const struct sock *sk = address_of(skb->sk);
	struct socket_ref ref;

	if (!read_ports(skb, transport, tuple) ||
	    transport + TCP_FLAGS_AT + 1 > CONTEXT_POINTER(skb, data_end) ||
	    (transport[TCP_FLAGS_AT] & (TCP_SYN | TCP_ACK | TCP_RST)) != TCP_SYN)
		return;
	ref = (struct socket_ref){ bpf_get_socket_cookie(skb), sk };
	*tuple = mirror_of(tuple);
	if (BPF_CORE_READ(sk, __sk_common.skc_state) == TCP_LISTEN && can_be_seen(skb, sk))
		emit_flow(&ref, tuple, FLOW_OFFERED, 0);
}

/* Only UDP can receive without sending. A raw socket gets copies of what is meant for others. */
SEC("cgroup_skb/ingress") int ipring_received(struct __sk_buff *skb)
{
	struct tuple tuple;
	const __u8 *transport = read_network(skb, &tuple);
	struct bpf_sock *sk;

	if (LINUX_KERNEL_VERSION < KERNEL_VERSION(6, 6, 0) && tuple.ipv6 &&
	    tuple.proto == IPPROTO_TCP)
		note_ipv6_syn(skb, transport, &tuple);
	if (tuple.proto != IPPROTO_UDP || !read_ports(skb, transport, &tuple))
		return ALLOW;
	sk = skb->sk;
	if (sk)
		sk = bpf_sk_fullsock(sk);
	if (sk && sk->type == SOCK_DGRAM) {
		tuple = mirror_of(&tuple);
		note_datagram(skb, bpf_get_socket_cookie(skb), &tuple, FLOW_RECEIVED);
	}
	return ALLOW;
}

static __always_inline bool is_inet(const struct sock *sk)
{
	return sk->__sk_common.skc_family == AF_INET || sk->__sk_common.skc_family == AF_INET6;
}

static __always_inline void note_tcp_read(struct sock *sk)
{
	const struct tcp_sock *tcp = bpf_skc_to_tcp_sock(sk);
	const __u64 cookie = cookie_of(sk, sk);

	if (likely(tcp) && sk->sk_type == SOCK_STREAM) {
		note_use(sk, cookie, USE_READ);
		note_tcp_activity(tcp, cookie);
	}
}

/* Runs after each read of any socket. The kernel has no hook on accept(). */
SEC("tp_btf/sock_recv_length") int ipring_read(__u64 *arguments)
{
	struct sock *sk = (struct sock *)arguments[0];

	if (!is_inet(sk) || (int)arguments[1] < 0)
		return 0;
	if (sk->sk_protocol == IPPROTO_TCP)
		note_tcp_read(sk);
	else if (sk->sk_protocol == IPPROTO_UDP)
		note_datagram_read(sk, cookie_of(sk, sk));
	return 0;
}

/* Before Linux 6.3 the rest stand in for that. This runs when TCP has handed data to a reader. */
SEC("tp_btf/tcp_rcv_space_adjust") int ipring_read_tcp(void **arguments)
{
	note_tcp_read(arguments[0]);
	return 0;
}

/* These run only if the reader asks for the sender's address. */
#define RECVMSG_HOOK(version)                                                                   \
	SEC("cgroup/recvmsg" #version) int ipring_read_udp##version(struct bpf_sock_addr *call) \
	{                                                                                       \
		note_datagram_read(call->sk, bpf_get_socket_cookie(call));                      \
		return ALLOW;                                                                   \
	}

RECVMSG_HOOK(4)
RECVMSG_HOOK(6)

/* Finds the sockets that are older than the hooks. */
SEC("iter/task_file") int ipring_scan(struct bpf_iter__task_file *at)
{
	struct task_struct *task = at->task;
	struct file *file = at->file;
	const struct socket *socket;
	struct socket_ref ref;
	struct sock *sk;

	if (!task || !file)
		return 0;
	/* A byte for each file makes read() return now and then, so the ring can be emptied. */
	bpf_seq_write(at->meta->seq, &(char){ 0 }, 1);
	socket = bpf_sock_from_file(file);
	sk = socket ? socket->sk : NULL;
	if (!sk || !is_inet(sk))
		return 0;
	ref = (struct socket_ref){ sk->__sk_common.skc_cookie.counter, address_of(sk) };
	if (!ref.cookie || dedup_of(ref.cookie)->socket != ref.cookie)
		emit_user(&ref, task, process_of(task), USE_HELD);
	if (sk->sk_protocol == IPPROTO_TCP && sk->sk_type == SOCK_STREAM)
		emit_old_connection(&ref);
	return 0;
}
