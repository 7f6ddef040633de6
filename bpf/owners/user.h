/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Emits user events: which process uses a socket. */
#ifndef IPRING_USER_H
#define IPRING_USER_H

static __noinline int emit_user(const struct sock *sk, const struct task_struct *task,
				__u64 process, enum use use)
{
	struct user_event *event;

	if (task->flags & PF_KTHREAD || !is_in_scope(sk))
		return 0;
	if (dedup.processes[DEDUP_PROCESS_INDEX(process)] != process)
		emit_process((__u64)address_of(task), process);
	event = reserve_event(sizeof(*event), EVENT_USER, use);
	if (!event)
		return 0;
	event->process = process;
	submit_event_about(&event->head, sk);
	return 0;
}

static __always_inline bool is_user(__u64 cookie, __u64 process)
{
	return dedup.users[DEDUP_SOCKET_INDEX(cookie + process)] == cookie + process;
}

/* For a hook that surely runs in the process that has the socket. */
static __always_inline void note_use(const void *sk, __u64 cookie, enum use use)
{
	const struct task_struct *task = bpf_get_current_task_btf();
	const __u64 process = process_of(task);

	if (likely(is_user(cookie, process)))
		return;
	if (use == USE_SENT_OR_READ)
		dedup.users[DEDUP_SOCKET_INDEX(cookie + process)] = cookie + process;
	emit_user(address_of(sk), task, process, use);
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
 * For a packet that leaves a socket. The task may be a bystander: one that was
 * interrupted, a firewall that hands the packet back, or ss(8), which sends what queued up while it
 * held the lock.
 */
static __always_inline void note_sender(const void *sk, __u64 cookie)
{
	struct task_struct *task = bpf_get_current_task_btf();

	if (unlikely(!is_user(cookie, process_of(task))) && is_called_on(address_of(sk), task))
		note_use(sk, cookie, USE_SENT_OR_READ);
}

#endif
