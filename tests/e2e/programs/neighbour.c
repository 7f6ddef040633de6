// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * neighbour OBJECT IFACE tcx|clsact|xdp: attaches neighbour.bpf.c to the interface's ingress, and
 * at SIGINT prints how many packets it saw.
 */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <linux/if_link.h>
#include <net/if.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#define TCX_INGRESS 46

static int attach(const struct bpf_object *object, int ifindex, const char *hook)
{
	int fd = bpf_program__fd(bpf_object__find_program_by_name(
		object, strcmp(hook, "xdp") != 0 ? "count_and_drop" : "xdp_pass"));
	LIBBPF_OPTS(bpf_tc_hook, qdisc, .ifindex = ifindex, .attach_point = BPF_TC_INGRESS);
	LIBBPF_OPTS(bpf_tc_opts, filter, .prog_fd = fd);

	if (!strcmp(hook, "xdp"))
		return bpf_xdp_attach(ifindex, fd, XDP_FLAGS_DRV_MODE, NULL);
	if (!strcmp(hook, "tcx"))
		return bpf_link_create(fd, ifindex, TCX_INGRESS, NULL);
	bpf_tc_hook_create(&qdisc);
	return bpf_tc_attach(&qdisc, &filter);
}

int main(int argc, char **argv)
{
	struct bpf_object *object = bpf_object__open(argv[1]);
	unsigned long long seen = 0;
	sigset_t interrupt;
	int zero = 0;

	sigemptyset(&interrupt);
	sigaddset(&interrupt, SIGINT);
	sigprocmask(SIG_BLOCK, &interrupt, NULL);
	if (!object || bpf_object__load(object) ||
	    attach(object, (int)if_nametoindex(argv[2]), argv[3]) < 0)
		return 1;
	fputs("listening on\n", stderr);
	sigwaitinfo(&interrupt, NULL);
	bpf_map_lookup_elem(bpf_object__find_map_fd_by_name(object, ".bss"), &zero, &seen);
	printf("%llu\n", seen);
	bpf_object__close(object);
	return 0;
}
