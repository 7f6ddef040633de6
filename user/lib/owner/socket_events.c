// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "socket_events.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "error.h"
#include "owners.skel.h"

/* The analyzer takes libbpf's destructor, from a system header, for one that frees nothing. */
#ifdef __clang_analyzer__
#define owners_bpf__open() owners_bpf__opened_elsewhere()
struct owners_bpf *owners_bpf__opened_elsewhere(void);
#endif

#define KERNEL_TYPES	"/sys/kernel/btf/vmlinux"
#define PID_NAMESPACE	"/proc/self/ns/pid"
#define FILES_AT_A_TIME 1024
#define CAUGHT_UP	(-ETIME)

static int find_scope(struct scope *scope, int cgroup_fd, struct ipring_error *error)
{
	int probe = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), err = 0;
	socklen_t len = sizeof(uint64_t);
	struct stat cgroup, pids;
	uint64_t netns;

	if (stat(PID_NAMESPACE, &pids))
		err = fail(error, -errno, CANNOT_TELL PID_NAMESPACE ": %m");
	else if (fstat(cgroup_fd, &cgroup) ||
		 getsockopt(probe, SOL_SOCKET, SO_NETNS_COOKIE, &netns, &len))
		err = fail(error, -errno, CANNOT_TELL "they need Linux 6.1 or later (%m)");
	else
		*scope = (struct scope){ .root_cgroup = cgroup.st_ino,
					 .pid_namespace = pids.st_ino,
					 .netns = netns };
	close_fd(probe);
	return err;
}

static int explain(int err, const char *step, struct ipring_error *error)
{
	if (err == -EPERM)
		return fail(error, err,
			    CANNOT_TELL "not permitted to %s the programs on sockets, which takes "
					"CAP_BPF, CAP_NET_ADMIN and CAP_PERFMON, and no lockdown",
			    step);
	if (err == -EBUSY)
		return fail(error, -EOPNOTSUPP,
			    CANNOT_TELL "another program has a hook of the root cgroup to itself; "
					"'bpftool cgroup tree' shows it without the flag 'multi'");
	if (err == -ENOMEM)
		return fail(error, err, CANNOT_TELL "out of memory");
	return fail(error, -EOPNOTSUPP,
		    CANNOT_TELL
		    "cannot %s the programs on sockets (%s); they need Linux 6.1 or later "
		    "with CONFIG_CGROUP_BPF and CONFIG_BPF_EVENTS",
		    step, strerror(-err));
}

static int load(struct socket_events *events, int cgroup_fd, int owner_changes_fd, bool fentry,
		struct ipring_error *error)
{
	struct owners_bpf *skeleton;
	bool has_tracepoint;
	int err;

	if (access(KERNEL_TYPES, R_OK))
		return fail(error, -EOPNOTSUPP,
			    CANNOT_TELL KERNEL_TYPES ": %m; they need CONFIG_DEBUG_INFO_BTF");
	events->skeleton = skeleton = owners_bpf__open();
	if (!skeleton)
		return explain(-errno, "open", error);
	err = find_scope(&skeleton->rodata->scope, cgroup_fd, error);
	if (err)
		return err;
	events->home = skeleton->rodata->scope.netns;
	has_tracepoint = libbpf_find_vmlinux_btf_id("sock_recv_length", BPF_TRACE_RAW_TP) > 0;
	bpf_program__set_autoload(skeleton->progs.ipring_read, has_tracepoint);
	bpf_program__set_autoload(skeleton->progs.ipring_send, has_tracepoint);
	bpf_program__set_autoload(skeleton->progs.ipring_read_udp, !has_tracepoint && fentry);
	bpf_program__set_autoload(skeleton->progs.ipring_sending, !has_tracepoint && fentry);
	bpf_program__set_autoattach(skeleton->progs.ipring_read_udp, false);
	bpf_program__set_autoattach(skeleton->progs.ipring_sending, false);
	skeleton->rodata->scope.watches_loopback = events->watches_loopback;
	skeleton->rodata->scope.tells_sends = has_tracepoint;
	err = bpf_map__reuse_fd(skeleton->maps.owner_changes, owner_changes_fd) ?:
		      owners_bpf__load(skeleton);
	if (err && bpf_program__autoload(skeleton->progs.ipring_read_udp)) {
		owners_bpf__destroy(skeleton);
		return load(events, cgroup_fd, owner_changes_fd, false, error);
	}
	return err ? explain(err, "load", error) : 0;
}

/* By links, which the kernel removes when the process ends. */
static int attach(struct owners_bpf *skeleton, int cgroup_fd)
{
	/* The tracepoints go first, so that no socket is seen to open and then closes unseen. */
	int err = owners_bpf__attach(skeleton);

	if (err)
		return err;
	/* Many kernels lack fentry, and then some uses are not seen. */
	if (bpf_program__autoload(skeleton->progs.ipring_read_udp)) {
		skeleton->links.ipring_read_udp =
			bpf_program__attach(skeleton->progs.ipring_read_udp);
		skeleton->links.ipring_sending =
			bpf_program__attach(skeleton->progs.ipring_sending);
	}
#define ATTACH(name) \
	(skeleton->links.name = bpf_program__attach_cgroup(skeleton->progs.name, cgroup_fd))
	if (ATTACH(ipring_created) && ATTACH(ipring_sent) && ATTACH(ipring_received))
		return 0;
#undef ATTACH
	/* Permissions were checked at loading. This is how the kernel says that a hook is taken. */
	return errno == EPERM ? -EBUSY : -errno;
}

static int take_event(void *ctx, void *data, size_t size __attribute__((unused)))
{
	const struct socket_events *events = ctx;
	const struct socket_event *event = data;
	int err = events->visit(events->ctx, event);

	if (err)
		return err;
	return event->boot_ns > events->until_ns ? CAUGHT_UP : 0;
}

int socket_events_open(struct socket_events *events, int cgroup_fd, int owner_changes_fd,
		       struct ipring_error *error)
{
	int err = load(events, cgroup_fd, owner_changes_fd, true, error);

	if (err)
		return err;
	events->dedup = &events->skeleton->bss->dedup;
	events->ring_fd = bpf_map__fd(events->skeleton->maps.events);
	events->reader = ring_buffer__new(events->ring_fd, take_event, events, NULL);
	err = events->reader ? attach(events->skeleton, cgroup_fd) : -errno;
	return err ? explain(err, "attach", error) : 0;
}

void socket_events_close(struct socket_events *events)
{
	ring_buffer__free(events->reader);
	owners_bpf__destroy(events->skeleton);
}

int socket_events_read(struct socket_events *events, uint64_t until_ns)
{
	int result;

	events->until_ns = until_ns;
	result = ring_buffer__consume(events->reader);
	return result < 0 && result != CAUGHT_UP ? result : 0;
}

int socket_events_scan(struct socket_events *events)
{
	int fd = bpf_iter_create(bpf_link__fd(events->skeleton->links.ipring_scan)), err = 0;
	char files[FILES_AT_A_TIME];
	ssize_t len;

	if (fd < 0)
		return fd;
	while (!err && (len = read(fd, files, sizeof(files))))
		err = len < 0 && errno != EAGAIN ? -errno : socket_events_read(events, UINT64_MAX);
	close(fd);
	return err;
}
