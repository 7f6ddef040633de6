// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "attach.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/capability.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "live/loader.h"

#define FIRST_USER_NAMESPACE_INODE 0xeffffffdU

/* Without CAP_PERFMON the verifier would refuse the program, in words that name no capability. */
static bool has_privileges(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
	const uint64_t needed = 1ULL << CAP_BPF | 1ULL << CAP_NET_ADMIN | 1ULL << CAP_PERFMON;
	uint64_t held;

	if (syscall(SYS_capget, &header, sets))
		return true;
	held = (uint64_t)sets[1].effective << 32 | sets[0].effective;
	if (held & 1ULL << CAP_SYS_ADMIN)
		held |= 1ULL << CAP_BPF | 1ULL << CAP_PERFMON;
	return (held & needed) == needed;
}

/* Capabilities that are held in a user namespace count for nothing with BPF. */
static int refuse_permission(struct ipring_error *error)
{
	struct stat user_namespace;

	if (!stat("/proc/self/ns/user", &user_namespace) &&
	    user_namespace.st_ino != FIRST_USER_NAMESPACE_INODE)
		return fail(error, -EPERM,
			    "permission denied: BPF cannot be used inside a user namespace, as in "
			    "a rootless container; run ipring on the host, with --netns");
	if (!has_privileges())
		return fail(error, -EPERM, NEEDS_PRIVILEGES);
	return fail(error, -EPERM,
		    "permission denied: the capabilities are there, but a seccomp filter or a "
		    "security module forbids BPF");
}

/* A kernel with TCX gets as far as finding that there is no interface 0. */
int probe_tcx(struct ipring_error *error)
{
	const struct bpf_insn pass[] = { { BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0, 0, 0, -1 },
					 { BPF_JMP | BPF_EXIT, 0, 0, 0, 0 } };
	int fd = bpf_prog_load(BPF_PROG_TYPE_SCHED_CLS, NULL, "GPL", pass, ARRAY_SIZE(pass), NULL);
	bool found = fd >= 0 && bpf_link_create(fd, 0, TCX_INGRESS, NULL) == -ENODEV;

	close_fd(fd);
	if (fd == -EPERM || fd == -EACCES || !has_privileges())
		return refuse_permission(error);
	if (fd == -ENOSYS)
		return fail(error, fd, "this kernel has no BPF (CONFIG_BPF_SYSCALL)");
	return fd < 0 ? fail_system(error, fd, "cannot load a BPF program") : found;
}
