// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "hooks.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/capability.h>
#include <linux/ethtool.h>
#include <linux/if_link.h>
#include <linux/if_packet.h>
#include <linux/sockios.h>
#include <net/if_arp.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "filter/filter.h"
#include "host.h"

/* From Linux 6.6's linux/bpf.h, which is newer than the headers of some distributions. */
#define TCX_INGRESS 46
#define TCX_EGRESS  47
#define TCX_FIRST   (1U << 3) /* BPF_F_BEFORE, with no anchor */

static bool is_xdp(enum ipring_hook hook)
{
	return hook == IPRING_HOOK_XDP || hook == IPRING_HOOK_XDP_GENERIC;
}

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

/* A kernel with TCX gets as far as finding that there is no interface 0. */
static bool has_tcx(void)
{
	const struct bpf_insn pass[] = { { BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0, 0, 0, -1 },
					 { BPF_JMP | BPF_EXIT, 0, 0, 0, 0 } };
	int fd = bpf_prog_load(BPF_PROG_TYPE_SCHED_CLS, NULL, "GPL", pass, ARRAY_SIZE(pass), NULL);
	bool found = bpf_link_create(fd, 0, TCX_INGRESS, NULL) == -ENODEV;

	close_fd(fd);
	return found;
}

int hooks_open(struct hooks *hooks, struct ipring *ring, const struct ipring_options *options,
	       const struct program *program, struct nl_sock *netlink)
{
	*hooks = (struct hooks){ .ring = ring,
				 .program = program,
				 .clsact = { .netlink = netlink, .alive_fd = -1 },
				 .promisc_fd = -1 };
	if (!has_privileges())
		return fail(&ring->error, -EPERM, NEEDS_PRIVILEGES);
	hooks->outgoing = options->hook != IPRING_HOOK_CLSACT && has_tcx() ? IPRING_HOOK_TCX :
									     IPRING_HOOK_CLSACT;
	hooks->incoming = is_xdp(options->hook) ? options->hook : hooks->outgoing;
	if (options->hook == IPRING_HOOK_TCX && hooks->outgoing != IPRING_HOOK_TCX)
		return fail(
			&ring->error, -EOPNOTSUPP,
			"this kernel has no TCX, which came with Linux 6.6: use the hook clsact");

	/* The kernel ends a socket's memberships when it closes, so not even kill -9 leaves them.
	 */
	if (options->flags & IPRING_PROMISC) {
		hooks->promisc_fd = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);
		if (hooks->promisc_fd < 0)
			return fail_system(&ring->error, -errno,
					   "promiscuous mode needs CAP_NET_RAW");
	}
	return hooks->outgoing == IPRING_HOOK_CLSACT ?
		       clsact_claim_token(&hooks->clsact, &ring->error) :
		       0;
}

void hooks_close(struct hooks *hooks)
{
	if (!hooks->ring)
		return;
	close_fd(hooks->clsact.alive_fd);
	close_fd(hooks->promisc_fd);
}

static enum program_kind kind_for(const struct hooks *hooks, bool ethernet,
				  enum ipring_direction direction)
{
	if (direction == IPRING_OUT)
		return ethernet ? ETHERNET_OUT : RAW_OUT;
	if (!ethernet)
		return RAW_IN;
	return is_xdp(hooks->incoming) ? ETHERNET_XDP : ETHERNET_IN;
}

unsigned int hooks_programs_for(const struct hooks *hooks, bool ethernet)
{
	unsigned int kinds = 0;

	for (int direction = IPRING_IN; direction <= IPRING_OUT; direction++)
		if (hooks->ring->handlers[direction])
			kinds |= 1U << kind_for(hooks, ethernet, direction);
	/* For loopback, whose driver has no XDP. */
	if (kinds & 1U << ETHERNET_XDP && hooks->incoming == IPRING_HOOK_XDP)
		kinds |= 1U << ETHERNET_IN;
	return kinds;
}

static bool strips_vlan_tags(const struct hooks *hooks, const struct link_message *link)
{
	struct ethtool_value flags = { .cmd = ETHTOOL_GFLAGS };
	struct ifreq request = { .ifr_data = (void *)&flags };

	memcpy(request.ifr_name, link->name, sizeof(request.ifr_name));
	return !ioctl(nl_socket_get_fd(hooks->clsact.netlink), SIOCETHTOOL, &request) &&
	       flags.data & ETH_FLAG_RXVLAN;
}

int hooks_check_filter(const struct hooks *hooks, const struct link_message *link,
		       struct ipring_error *error)
{
	unsigned int needs = hooks->ring->filter ? hooks->ring->filter->needs : 0;
	bool ethernet = interface_of(link).ethernet;

	if (needs & NEEDS_LINK && !ethernet)
		return fail(error, -EINVAL, "the filter tests Ethernet addresses, and %s has none",
			    link->name);
	if (needs & NEEDS_VLAN && hooks_programs_for(hooks, ethernet) & 1U << ETHERNET_XDP &&
	    strips_vlan_tags(hooks, link))
		return fail(
			error, -EINVAL,
			"the filter tests VLAN tags, which %s strips before XDP sees them: use a "
			"tc hook, or 'ethtool -K %s rxvlan off'",
			link->name, link->name);
	return 0;
}

/* Each link is a descriptor, and 1,000 interfaces take twice the usual soft limit. */
static int create_link(int program_fd, uint32_t ifindex, int type, uint32_t flags)
{
	LIBBPF_OPTS(bpf_link_create_opts, link_options, .flags = flags);
	struct rlimit limit;
	int fd = bpf_link_create(program_fd, (int)ifindex, type, &link_options);

	if ((fd >= 0 || fd == -EMFILE) && !getrlimit(RLIMIT_NOFILE, &limit) &&
	    limit.rlim_cur < limit.rlim_max && (fd < 0 || (rlim_t)fd > limit.rlim_cur / 2)) {
		limit.rlim_cur = limit.rlim_max;
		if (!setrlimit(RLIMIT_NOFILE, &limit) && fd < 0)
			fd = bpf_link_create(program_fd, (int)ifindex, type, &link_options);
	}
	return fd;
}

static int attach_tcx(const struct link_message *link, enum ipring_direction direction,
		      int program_fd, struct ipring_error *error)
{
	int fd = create_link(program_fd, link->index,
			     direction == IPRING_IN ? TCX_INGRESS : TCX_EGRESS, TCX_FIRST);

	if (fd >= 0)
		return fd;
	return fail(error, fd == -EINVAL ? -EOPNOTSUPP : fd, "cannot attach to %s: %s", link->name,
		    fd == -ERANGE ? "its hook holds all the programs it can" : strerror(-fd));
}

/* A link never replaces another XDP program. */
static int attach_xdp(const struct hooks *hooks, const struct link_message *link, int program_fd,
		      struct ipring_error *error)
{
	bool native = hooks->incoming == IPRING_HOOK_XDP;
	int fd = create_link(program_fd, link->index, BPF_XDP,
			     native ? XDP_FLAGS_DRV_MODE : XDP_FLAGS_SKB_MODE);

	if (fd >= 0)
		return fd;
	if (fd == -EBUSY || fd == -EEXIST)
		return fail(error, -EBUSY, "%s is busy: it already has an XDP program", link->name);
	if (fd == -ERANGE)
		return fail(error, fd, "the MTU of %s (%u) or of its peer is too large for XDP",
			    link->name, link->mtu);
	if (native && (fd == -EOPNOTSUPP || fd == -EINVAL))
		return fail(
			error, -EOPNOTSUPP,
			"the driver of %s has no native XDP, or none at MTU %u: try xdp-generic",
			link->name, link->mtu);
	return fail(error, fd == -EINVAL ? -EOPNOTSUPP : fd, "cannot attach XDP to %s: %s",
		    link->name, strerror(-fd));
}

static int attach_one(const struct hooks *hooks, const struct link_message *link,
		      enum ipring_direction direction, struct attachment *attachment,
		      struct ipring_error *error)
{
	struct ipring_interface iface = interface_of(link);
	enum program_kind kind = kind_for(hooks, iface.ethernet, direction);
	int *link_fd = &attachment->link_fds[direction == IPRING_OUT];
	int program_fd, result;

	if (*link_fd >= 0)
		return 0;
	if (kind == ETHERNET_XDP && link->type == ARPHRD_LOOPBACK &&
	    hooks->incoming == IPRING_HOOK_XDP)
		kind = ETHERNET_IN;
	if (direction == IPRING_IN && is_xdp(hooks->incoming) && kind != ETHERNET_XDP &&
	    !attachment->clsact)
		capture_notice(hooks->ring, "%s has no XDP: its incoming packets are taken at tc",
			       link->name);
	program_fd = hooks->program->fds[kind];

	if (kind != ETHERNET_XDP && hooks->outgoing == IPRING_HOOK_CLSACT) {
		result = clsact_attach(&hooks->clsact, &iface, direction, program_fd, error);
		attachment->clsact |= result >= 0;
		if (result == CLSACT_ADDED_LATE)
			capture_notice(
				hooks->ring,
				"a tc filter at priority 1 on %s runs before ipring, and may "
				"hide packets from it",
				link->name);
		return result < 0 ? result : result != CLSACT_PRESENT;
	}
	result = kind == ETHERNET_XDP ? attach_xdp(hooks, link, program_fd, error) :
					attach_tcx(link, direction, program_fd, error);
	if (result < 0)
		return result;
	*link_fd = result;
	return 1;
}

int hooks_attach(const struct hooks *hooks, const struct link_message *link,
		 struct attachment *attachment, struct ipring_error *error)
{
	struct packet_mreq promisc = { .mr_ifindex = (int)link->index,
				       .mr_type = PACKET_MR_PROMISC };
	int added = 0, result;

	for (int direction = IPRING_IN; direction <= IPRING_OUT; direction++) {
		if (!hooks->ring->handlers[direction])
			continue;
		result = attach_one(hooks, link, direction, attachment, error);
		if (result < 0)
			return result;
		added += result;
		/* Loopback shows each packet to both hooks. */
		if (link->type == ARPHRD_LOOPBACK)
			break;
	}
	if (added && hooks->promisc_fd >= 0 &&
	    setsockopt(hooks->promisc_fd, SOL_PACKET, PACKET_ADD_MEMBERSHIP, &promisc,
		       sizeof(promisc)))
		return fail_system(error, -errno, "cannot turn on promiscuous mode");
	return added;
}

void hooks_detach(const struct hooks *hooks, uint32_t ifindex, struct attachment *attachment)
{
	close_fd(attachment->link_fds[0]);
	close_fd(attachment->link_fds[1]);
	if (attachment->clsact)
		clsact_detach(&hooks->clsact, ifindex);
	*attachment = NOT_ATTACHED;
}
