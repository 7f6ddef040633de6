// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * The hooks on sockets. Their events say who uses each socket, and for which flows.
 *
 * None may be on a cgroup's sock_release, bind, post_bind, connect, sendmsg, recvmsg or
 * getpeername. Cilium's agent clears those, and does not start if it finds another program's link
 * there.
 */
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

/* The helper is slow, and needed only to assign a cookie to a socket that has none. */
#define cookie_of(sk, asked_with) \
	((__u64)(sk)->__sk_common.skc_cookie.counter ?: bpf_get_socket_cookie(asked_with))

SEC("cgroup/sock_create") int ipring_created(struct bpf_sock *sk)
{
	note_use(sk, bpf_get_socket_cookie(sk), USE_CREATED);
	return ALLOW;
}

static __always_inline void note_segment(struct __sk_buff *skb, const struct sock *sk)
{
	const __u64 cookie = cookie_of(sk, skb);
	const __u8 state = sk->__sk_common.skc_state;
	__u64 *connected = &dedup.connected[DEDUP_SOCKET_INDEX(cookie)];
	struct tuple tuple;

	/*
	 * The tracepoint tells of a send when it returns, which for a long one is too late. Only a
	 * system call holds the lock; timers send without it.
	 */
	if ((!scope.tells_sends || skb->gso_segs > 1) && sk->sk_lock.owned && has_tcp_data(skb))
		note_sender(sk, cookie);
	if (likely(*connected == cookie && state != TCP_LISTEN && state != TCP_SYN_SENT))
		return;
	/*
	 * The tuple comes from the packet, since NAT in the socket's namespace may have changed it.
	 * An encapsulated packet keeps the socket of the inner one, which has passed here already.
	 */
	if (!read_tuple(skb, &tuple) || tuple.proto != IPPROTO_TCP)
		return;
	if (emit_connection(skb, &tuple, state == TCP_LISTEN ? FLOW_OFFERED : FLOW_SENT))
		*connected = cookie;
}

SEC("cgroup_skb/egress") int ipring_sent(struct __sk_buff *skb)
{
	struct bpf_sock *sk = skb->sk;
	const struct sock *tcp;
	struct tuple tuple;

	if (unlikely(!sk) || is_never_captured(skb->ifindex))
		return ALLOW;
	tcp = (const struct sock *)bpf_skc_to_tcp_sock(sk);
	if (tcp && tcp->sk_type == SOCK_STREAM) {
		note_segment(skb, tcp);
	} else if (read_tuple(skb, &tuple)) {
		const __u64 cookie = bpf_get_socket_cookie(skb);

		if (!scope.tells_sends)
			note_sender(sk, cookie);
		note_datagram(skb, cookie, &tuple, FLOW_SENT);
	}
	return ALLOW;
}

/*
 * UDP can receive without sending. So can a listener, since its answer skips the egress hook with
 * SYN cookies, and in IPv6 before Linux 6.6. A raw socket gets copies of what is meant for others.
 */
SEC("cgroup_skb/ingress") int ipring_received(struct __sk_buff *skb)
{
	const __u8 *end = CONTEXT_POINTER(skb, data_end), *transport;
	struct bpf_sock *sk = skb->sk;
	struct tuple tuple;

	if (is_never_captured(skb->ifindex))
		return ALLOW;
	transport = read_network(CONTEXT_POINTER(skb, data), end, &tuple);
	if (unlikely(!sk) || (tuple.proto == IPPROTO_TCP && likely(sk->state != TCP_LISTEN)) ||
	    !read_ports(transport, end, &tuple))
		return ALLOW;
	tuple = mirror_of(&tuple);
	if (tuple.proto == IPPROTO_UDP) {
		sk = bpf_sk_fullsock(sk);
		if (sk && sk->type == SOCK_DGRAM)
			note_datagram(skb, bpf_get_socket_cookie(skb), &tuple, FLOW_RECEIVED);
	} else if (tuple.proto == IPPROTO_TCP && transport + TCP_FLAGS_AT + 1 <= end &&
		   (transport[TCP_FLAGS_AT] & (TCP_SYN | TCP_ACK | TCP_RST)) == TCP_SYN) {
		emit_connection(skb, &tuple, FLOW_OFFERED);
	}
	return ALLOW;
}

static __always_inline bool is_inet(const struct sock *sk)
{
	return sk->__sk_common.skc_family == AF_INET || sk->__sk_common.skc_family == AF_INET6;
}

/* Since Linux 6.3 these two run in the caller of each send and read, with io_uring too. */
SEC("tp_btf/sock_send_length") int ipring_send(__u64 *arguments)
{
	struct sock *sk = (struct sock *)arguments[0];

	if (is_inet(sk) && (int)arguments[1] >= 0)
		note_use(sk, cookie_of(sk, sk), USE_SENT_OR_READ);
	return 0;
}

SEC("tp_btf/sock_recv_length") int ipring_read(__u64 *arguments)
{
	struct sock *sk = (struct sock *)arguments[0];

	if (sk->sk_protocol != IPPROTO_TCP && is_inet(sk) && (int)arguments[1] >= 0)
		note_use(sk, cookie_of(sk, sk), USE_SENT_OR_READ);
	return 0;
}

/* TCP has handed data to a reader, also by splice(). Without the lock, the kernel itself reads. */
SEC("tp_btf/tcp_rcv_space_adjust") int ipring_read_tcp(void **arguments)
{
	struct sock *sk = arguments[0];

	if (sk->sk_lock.owned)
		note_use(sk, cookie_of(sk, sk), USE_SENT_OR_READ);
	return 0;
}

/* These two are for Linux before 6.3, where it has fentry. */
SEC("fentry/security_socket_sendmsg") int ipring_sending(void **arguments)
{
	struct sock *sk = ((struct socket *)arguments[0])->sk;

	if (sk && is_inet(sk))
		note_use(sk, cookie_of(sk, sk), USE_SENT_OR_READ);
	return 0;
}

SEC("fentry/skb_consume_udp") int ipring_read_udp(void **arguments)
{
	struct sock *sk = arguments[0];

	note_use(sk, cookie_of(sk, sk), USE_SENT_OR_READ);
	return 0;
}

static __always_inline void emit_close(const struct sock *sk)
{
	struct socket_event *event;

	event = is_in_scope(sk) ? reserve_event(sizeof(*event), EVENT_CLOSE, 0) : NULL;
	if (event)
		submit_event_about(event, sk);
}

/* Only close() and shutdown() lead to these states. The kernel has no hook on accept(). */
SEC("tp_btf/inet_sock_set_state") int ipring_closing(__u64 *arguments)
{
	struct sock *sk = (struct sock *)arguments[0];
	const int state = (int)arguments[2];

	if ((state == TCP_FIN_WAIT1 || state == TCP_LAST_ACK) && sk->sk_protocol == IPPROTO_TCP)
		note_use(sk, cookie_of(sk, sk), USE_HELD);
	else if (state == TCP_CLOSE && sk->sk_protocol == IPPROTO_MPTCP)
		emit_close(address_of(sk));
	return 0;
}

SEC("tp_btf/tcp_destroy_sock") int ipring_closed(void **arguments)
{
	emit_close(address_of(arguments[0]));
	return 0;
}

SEC("tp_btf/kfree_skb") int ipring_refused(__u64 *arguments)
{
	struct sk_buff *packet = (struct sk_buff *)arguments[0];

	if ((__u32)arguments[2] ==
		    bpf_core_enum_value(enum skb_drop_reason, SKB_DROP_REASON_NO_SOCKET) &&
	    !is_never_captured(packet->dev->ifindex))
		note_refusal(address_of(packet));
	return 0;
}

/* Finds the sockets that are older than the hooks. */
SEC("iter/task_file") int ipring_scan(struct bpf_iter__task_file *at)
{
	struct task_struct *task = at->task;
	struct file *file = at->file;
	const struct socket *socket;
	struct sock *sk;

	if (!task || !file)
		return 0;
	/* A byte for each file makes read() return now and then, so the ring can be emptied. */
	bpf_seq_write(at->meta->seq, &(char){ 0 }, 1);
	socket = bpf_sock_from_file(file);
	sk = socket ? socket->sk : NULL;
	if (!sk || !is_inet(sk))
		return 0;
	emit_user(address_of(sk), task, process_of(task), USE_HELD);
	if (sk->sk_protocol == IPPROTO_TCP && sk->sk_type == SOCK_STREAM)
		emit_old_connection(address_of(sk));
	return 0;
}
