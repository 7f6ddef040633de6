/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What a task's namespaces say about it. */
#ifndef IPRING_TASK_H
#define IPRING_TASK_H

#define INITIAL_UTS_NAMESPACE 0xeffffffe /* its inode, which the kernel fixes */

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct uts_namespace {
	struct {
		char nodename[65];
	} name;
	struct ns_common ns;
};

struct nsproxy {
	struct uts_namespace *uts_ns;
};

struct task_struct___relations {
	struct task_struct *real_parent;
	struct nsproxy *nsproxy;
};

#pragma clang attribute pop

/* Leaves it empty for the host's own, and for a task that is ending. */
static __always_inline void copy_hostname(char *to, __u32 size, const struct task_struct *task)
{
	const struct task_struct___relations *relations = (const void *)task;
	const struct uts_namespace *uts = BPF_CORE_READ(relations, nsproxy, uts_ns);

	*to = 0;
	if (uts && BPF_CORE_READ(uts, ns.inum) != INITIAL_UTS_NAMESPACE)
		bpf_core_read_str(to, size, &uts->name.nodename);
}

/* As the pid namespace with this inode numbers the process, or 0. */
static __always_inline __u32 visible_pid(const struct pid *pid, __u32 pid_namespace)
{
	const __u8 *numbers = (const __u8 *)pid + bpf_core_field_offset(struct pid, numbers);
	__u64 levels = BPF_CORE_READ(pid, level);

	for (__u64 level = 0; level <= PID_NAMESPACE_DEPTH_MAX; level++) {
		const struct upid *number = (const struct upid *)numbers;

		/* Or clang 19 joins the two bounds, and Linux 6.1's verifier sees no end. */
		opaque(levels);
		if (level > levels)
			break;
		if (BPF_CORE_READ(number, ns, ns.inum) == pid_namespace)
			return BPF_CORE_READ(number, nr);
		numbers += bpf_core_type_size(struct upid);
	}
	return 0;
}

#endif
