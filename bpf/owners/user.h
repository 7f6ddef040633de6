/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Emits user events: which process uses a socket. */
#ifndef IPRING_USER_H
#define IPRING_USER_H

#define READ_SOME_TIME 1

static __always_inline struct dedup_socket *dedup_of(__u64 cookie)
{
	return &dedup.sockets[DEDUP_SOCKET_INDEX(cookie)];
}

static __always_inline bool is_user(__u64 cookie, __u64 process)
{
	return dedup_of(cookie)->user == process + cookie;
}

static __noinline int emit_user(const struct socket_ref *ref, const struct task_struct *task,
				__u64 process, enum use use)
{
	struct dedup_socket *cached = dedup_of(ref->cookie);
	const __u64 active_ns = cached->socket == ref->cookie ? cached->active_ns : 0;
	struct user_event *event;

	/* A process that only holds the socket must emit another event when it first uses it. */
	if (use != USE_HELD) {
		cached->socket = ref->cookie;
		cached->user = process + ref->cookie;
		cached->active_ns = active_ns;
	}
	if (use != USE_CREATED && !is_in_scope(ref->sk))
		return 0;
	if (use == USE_SENT || use == USE_READ)
		note_owner_change(remote_port_of(ref->sk));
	if (dedup.processes[DEDUP_PROCESS_INDEX(process)] != process)
		emit_process((__u64)address_of(task), process);
	if (active_ns == READ_SOME_TIME && use == USE_READ)
		use = USE_READ_IN_TURN;
	event = reserve_event(sizeof(*event), EVENT_USER, use);
	if (!event)
		return 0;
	event->process = process;
	event->active_ns = active_ns;
	if (active_ns > READ_SOME_TIME)
		event->active_ns += event->head.boot_ns - bpf_ktime_get_ns();
	submit_event_about(&event->head, ref);
	return 0;
}

/* For a hook that surely runs in the process that uses the socket. */
static __always_inline void note_use(const void *sk, __u64 cookie, enum use use)
{
	const struct task_struct *task = bpf_get_current_task_btf();
	const __u64 process = process_of(task);

	if (unlikely(!is_user(cookie, process)) && !(task->flags & PF_KTHREAD))
		emit_user(&(struct socket_ref){ cookie, address_of(sk) }, task, process, use);
}

static __always_inline bool is_descriptor_of(const struct fdtable *table, __u32 fd,
					     const struct file *file)
{
	const struct file *found = NULL;

	if (fd < BPF_CORE_READ(table, max_fds))
		bpf_probe_read_kernel(&found, sizeof(void *), BPF_CORE_READ(table, fd) + fd);
	return found == file;
}

/* Whether the task's system call names the socket: first as most do, or third as splice() does. */
static __noinline bool is_called_on(const struct sock *sk, struct task_struct *task)
{
	const struct pt_regs___arm64 *arm64 = address_of((void *)bpf_task_pt_regs(task));
	const struct pt_regs___x86 *x86 = (const void *)arm64;
	const struct file *file = BPF_CORE_READ(sk, sk_socket, file);
	const struct fdtable *table = BPF_CORE_READ(task, files, fdt);

	if (!file)
		return false;
	if (bpf_core_field_exists(x86->di))
		return is_descriptor_of(table, BPF_CORE_READ(x86, di), file) ||
		       is_descriptor_of(table, BPF_CORE_READ(x86, dx), file);
	if (bpf_core_field_exists(arm64->orig_x0))
		return is_descriptor_of(table, BPF_CORE_READ(arm64, orig_x0), file) ||
		       is_descriptor_of(table, BPF_CORE_READ(arm64, regs[2]), file);
	return false;
}

/*
 * For a packet that leaves a socket. The task may be a bystander: one that was interrupted, a
 * firewall that hands the packet back, or ss(8), which sends what queued up while it held the lock.
 * Returns whether it is the user.
 */
static __always_inline bool note_sender(const void *sk, __u64 cookie)
{
	struct task_struct *task = bpf_get_current_task_btf();
	const __u64 process = process_of(task);
	struct socket_ref ref;

	if (likely(is_user(cookie, process)))
		return true;
	ref = (struct socket_ref){ cookie, address_of(sk) };
	if (!is_called_on(ref.sk, task))
		return false;
	emit_user(&ref, task, process, USE_SENT);
	return true;
}

/* TCP has read the clock for its latest packet, so the hook need not. */
static __always_inline void note_tcp_activity(const struct tcp_sock *tcp, __u64 cookie)
{
	dedup_of(cookie)->active_ns = tcp->tcp_clock_cache;
}

static __always_inline void note_datagram_read(const void *sk, __u64 cookie)
{
	note_use(sk, cookie, USE_READ);
	if (unlikely(dedup_of(cookie)->active_ns != READ_SOME_TIME))
		dedup_of(cookie)->active_ns = READ_SOME_TIME;
}

#endif
