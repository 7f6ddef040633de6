// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * Keeps a bit for each pid that descends from a chosen one. A child inherits it as it is born, so
 * it does not matter which of its ancestors are still alive when it uses a socket.
 */
#include "vmlinux.h"

#include "owners/kernel.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "idioms.h"

#include "owners/task.h"

#define PID_WORDS ((1 << 22) / 64) /* for the kernel's PID_MAX_LIMIT */

char LICENSE[] SEC("license") = "Dual BSD/GPL";

const volatile __u32 pid_namespace;
__u64 family[PID_WORDS];
__u32 has_grown;

struct bpf_iter__task {
	struct bpf_iter_meta *meta;
	struct task_struct *task;
};

static __always_inline __u32 pid_of(const struct task_struct *task)
{
	return visible_pid(BPF_CORE_READ(task, group_leader, thread_pid), pid_namespace);
}

static __always_inline __u64 *word_of(__u32 pid)
{
	return &family[pid / 64 % PID_WORDS];
}

static __always_inline __u64 bit_of(__u32 pid)
{
	return 1ULL << pid % 64;
}

/* Global, so that the verifier walks the loop in pid_of() once. */
__noinline int visible_pid_at(__u64 task_address)
{
	return pid_of((const struct task_struct *)task_address);
}

static __always_inline bool is_in_family(__u32 pid)
{
	return *word_of(pid) & bit_of(pid);
}

/* An unrelated process that reuses a pid clears its bit. A new thread has its parent's pid. */
SEC("raw_tp/sched_process_fork") int ipring_forked(const __u64 *parent_and_child)
{
	const __u32 parent = visible_pid_at(parent_and_child[0]);
	const __u32 child = visible_pid_at(parent_and_child[1]);

	if (!child || child == parent)
		return 0;
	if (is_in_family(parent))
		__sync_fetch_and_or(word_of(child), bit_of(child));
	else
		__sync_fetch_and_and(word_of(child), ~bit_of(child));
	return 0;
}

/* Adds the processes that are older than the capture, at least one generation in each run. */
SEC("iter/task") int ipring_adopt(struct bpf_iter__task *ctx)
{
	const struct task_struct___relations *task = (const void *)ctx->task;
	__u32 pid;

	if (!task || !is_in_family(visible_pid_at((__u64)BPF_CORE_READ(task, real_parent))))
		return 0;
	pid = pid_of((const void *)task);
	if (pid && !is_in_family(pid)) {
		__sync_fetch_and_or(word_of(pid), bit_of(pid));
		has_grown = true;
	}
	return 0;
}
