/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Emits a process's event while it runs, since it may be gone before the reader could look. */
#ifndef IPRING_PROCESS_H
#define IPRING_PROCESS_H

#include "task.h"

/* Changes when the pid is reused, and with anything that is shown of the process. */
static __always_inline __u64 process_of(const struct task_struct *task)
{
	const struct task_struct *leader = task->group_leader;
	const __u64 *comm = (const __u64 *)leader->comm;
	__u64 hash = (__u64)leader->tgid << 32 | leader->real_cred->euid.val;

	hash = mix(hash * GOLDEN_RATIO, leader->start_time + leader->cgroups->dfl_cgrp->kn->id);
	return mix(mix(hash, comm[0]), comm[1]) | 1;
}

static __always_inline const struct cgroup *parent_of(const struct cgroup *cgroup)
{
	return BPF_CORE_READ(cgroup, self.parent, cgroup);
}

/* Tracepoints and the scan see every socket of the machine; cgroup hooks see only these. */
static __always_inline bool is_in_scope(const struct sock *sk)
{
	const struct cgroup *cgroup;

	if (is_kernel_socket(sk))
		return false;
	if (scope.root_cgroup == ROOT_CGROUP_ID)
		return true;
	cgroup = BPF_CORE_READ(sk, sk_cgrp_data.cgroup);
	for (int depth = 0; depth <= CGROUP_DEPTH_MAX && cgroup; depth++) {
		if (BPF_CORE_READ(cgroup, kn, id) == scope.root_cgroup)
			return true;
		cgroup = parent_of(cgroup);
	}
	return false;
}

static __always_inline __u32 copy_cgroup_names(char *to, const struct cgroup *cgroup)
{
	__u64 len = 0;

	for (int depth = 0; depth <= CGROUP_DEPTH_MAX && cgroup; depth++) {
		const struct kernfs_node *node = BPF_CORE_READ(cgroup, kn);
		long copied;

		opaque(len);
		if (len > CGROUP_PATH_MAX)
			break;
		if (BPF_CORE_READ(node, id) == scope.root_cgroup)
			return len;
		copied = bpf_probe_read_kernel_str(to + len, CGROUP_NAME_MAX,
						   BPF_CORE_READ(node, name));
		if (copied <= 0)
			break;
		len += copied;
		cgroup = parent_of(cgroup);
	}
	return CGROUP_UNKNOWN;
}

/* Global, so that the verifier walks its loops once. */
__noinline int emit_process(__u64 task_address, __u64 process)
{
	const struct task_struct *task = (const struct task_struct *)task_address;
	const struct task_struct *leader = BPF_CORE_READ(task, group_leader);
	struct process_event *event = reserve_event(sizeof(*event), EVENT_PROCESS, 0);

	if (!event)
		return 0;
	event->process = process;
	event->pid = visible_pid(BPF_CORE_READ(leader, thread_pid), scope.pid_namespace);
	event->uid = BPF_CORE_READ(leader, real_cred, euid.val);
	BPF_CORE_READ_STR_INTO(&event->comm, leader, comm);
	copy_hostname(event->hostname, sizeof(event->hostname), task);
	event->cgroup_len =
		copy_cgroup_names(event->cgroup, BPF_CORE_READ(leader, cgroups, dfl_cgrp));
	submit_event(event);
	dedup.processes[DEDUP_PROCESS_INDEX(process)] = process;
	return 0;
}

#endif
