// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "children.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "children.skel.h"
#include "choice.h"
#include "error.h"

/* The analyzer takes libbpf's destructor, from a system header, for one that frees nothing. */
#ifdef __clang_analyzer__
#define children_bpf__open() children_bpf__opened_elsewhere()
struct children_bpf *children_bpf__opened_elsewhere(void);
#endif

static int adopt_older_ones(struct children_bpf *children)
{
	int err = 0;

	do {
		const int fd = bpf_iter_create(bpf_link__fd(children->links.ipring_adopt));
		char nothing;

		if (fd < 0)
			return fd;
		children->bss->has_grown = false;
		while (!err && read(fd, &nothing, sizeof(nothing)) < 0)
			err = errno == EAGAIN ? 0 : -errno;
		close(fd);
	} while (!err && children->bss->has_grown);
	return err;
}

static int start(struct owner_choice *choice)
{
	struct children_bpf *children = choice->children = children_bpf__open();
	struct stat pids;
	int err;

	if (!children || stat("/proc/self/ns/pid", &pids))
		return -errno;
	children->rodata->pid_namespace = pids.st_ino;
	for (size_t i = 0; i < choice->count; i++) {
		const uint32_t pid = choice->values[i].number;

		if (choice->values[i].key == IPRING_CHOOSE_PID && pid < PID_LIMIT)
			children->bss->family[pid / 64] |= 1ULL << pid % 64;
	}
	err = children_bpf__load(children) ?: children_bpf__attach(children);
	return err ?: adopt_older_ones(children);
}

int children_follow(struct owner_choice *choice, struct ipring_error *error)
{
	const int err = start(choice);

	if (!err)
		return 0;
	return fail(error, err == -EPERM || err == -ENOMEM ? err : -EOPNOTSUPP,
		    "cannot follow children (%s): that takes CAP_BPF, CAP_PERFMON, and Linux 6.1 "
		    "or later with BTF",
		    strerror(-err));
}

bool children_include(const struct children_bpf *children, uint32_t pid)
{
	return children && pid < PID_LIMIT && children->bss->family[pid / 64] >> pid % 64 & 1;
}

void children_close(struct children_bpf *children)
{
	children_bpf__destroy(children);
}
