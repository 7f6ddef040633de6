// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "attach.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/if_link.h>
#include <linux/if_packet.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

/* After <net/if.h>, whose names it would otherwise define again. */
#include <linux/if_arp.h>

const char *ipring_hook_name(enum ipring_hook hook)
{
	static const char *const names[] = {
		[IPRING_HOOK_AUTO] = "auto",
		[IPRING_HOOK_TCX] = "tcx",
		[IPRING_HOOK_CLSACT] = "clsact",
		[IPRING_HOOK_XDP] = "xdp",
		[IPRING_HOOK_XDP_GENERIC] = "xdp-generic",
		[IPRING_HOOK_XDP_FORCED] = "xdp-forced",
	};

	return hook < ARRAY_SIZE(names) ? names[hook] : NULL;
}

static bool is_xdp(enum ipring_hook hook)
{
	return hook == IPRING_HOOK_XDP || hook == IPRING_HOOK_XDP_GENERIC;
}

static void save_all_offloads(struct hooks *hooks)
{
	struct device *devices = NULL;
	int count = devices_list(hooks->clsact.netlink, &devices);

	for (int i = 0; i < count; i++)
		offloads_note(&hooks->offloads, devices[i].index);
	free(devices);
}

int hooks_open(struct hooks *hooks, const struct hooks_request *request, struct nl_sock *netlink,
	       struct changes *changes, struct ipring_error *error)
{
	bool forced = request->hook == IPRING_HOOK_XDP_FORCED;
	enum ipring_hook hook = forced ? IPRING_HOOK_XDP : request->hook;
	int tcx = probe_tcx(error);

	*hooks = (struct hooks){
		.program = request->program,
		.changes = changes,
		.wanted = { [IPRING_IN] = request->incoming, [IPRING_OUT] = request->outgoing },
		.filter_needs = request->filter_needs,
		.xdp_on_veth = forced,
		.clsact = { .netlink = netlink, .alive_fd = -1 },
		.offloads.socket_fd = nl_socket_get_fd(netlink),
		.promisc_fd = -1,
	};
	if (tcx < 0)
		return tcx;
	if (hook == IPRING_HOOK_TCX && !tcx)
		return fail(
			error, -EOPNOTSUPP,
			"this kernel has no TCX, which came with Linux 6.6: use the hook clsact");
	hooks->outgoing = tcx && hook != IPRING_HOOK_CLSACT ? IPRING_HOOK_TCX : IPRING_HOOK_CLSACT;
	hooks->incoming = is_xdp(hook) && request->incoming ? hook : hooks->outgoing;
	if (hooks->incoming == IPRING_HOOK_XDP_GENERIC)
		save_all_offloads(hooks);

	/* The kernel ends a socket's memberships with it, so not even kill -9 leaves them. */
	if (request->promisc) {
		hooks->promisc_fd = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);
		if (hooks->promisc_fd < 0)
			return fail_system(error, -errno, "promiscuous mode needs CAP_NET_RAW");
	}
	if (hooks->outgoing == IPRING_HOOK_CLSACT)
		return clsact_claim_token(&hooks->clsact, error);
	return 0;
}

void hooks_close(struct hooks *hooks)
{
	if (!hooks->program)
		return;
	if (!hooks->forked)
		offloads_restore(&hooks->offloads);
	free(hooks->offloads.devices);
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
		if (hooks->wanted[direction])
			kinds |= 1U << kind_for(hooks, ethernet, direction);
	/* For the devices of why_not_xdp(). */
	if (kinds & 1U << ETHERNET_XDP && hooks->incoming == IPRING_HOOK_XDP)
		kinds |= 1U << ETHERNET_IN;
	return kinds;
}

static bool is_harmed_by_xdp(const struct hooks *hooks, const struct device *device)
{
	return hooks->incoming == IPRING_HOOK_XDP && !hooks->xdp_on_veth &&
	       !strcmp(device->kind, "veth");
}

/* For a capture at XDP: NULL, or why this device's incoming packets are taken at tc instead. */
static const char *why_not_xdp(const struct hooks *hooks, const struct device *device)
{
	bool native = hooks->incoming == IPRING_HOOK_XDP;

	if (!interface_of(device).ethernet || (native && device->type == ARPHRD_LOOPBACK))
		return "has no XDP";
	if (native && !strcmp(device->kind, "bond"))
		return "is a bond, where XDP would show packets as its members'";
	return is_harmed_by_xdp(hooks, device) ? "is a veth, where XDP loses packets" : NULL;
}

static bool takes_xdp(const struct hooks *hooks, const struct device *device)
{
	return is_xdp(hooks->incoming) && !why_not_xdp(hooks, device);
}

/* Such devices show a bus or a radio, where no frame is marked as IP. */
static bool carries_no_ip(const struct device *device)
{
	static const uint16_t types[] = { ARPHRD_CAN,
					  ARPHRD_MCTP,
					  ARPHRD_IEEE80211_PRISM,
					  ARPHRD_IEEE80211_RADIOTAP,
					  ARPHRD_IEEE802154,
					  ARPHRD_IEEE802154_MONITOR,
					  ARPHRD_NETLINK,
					  ARPHRD_VSOCKMON };

	for (size_t i = 0; i < ARRAY_SIZE(types); i++)
		if (device->type == types[i])
			return true;
	return false;
}

int hooks_check(const struct hooks *hooks, const struct device *device, struct ipring_error *error)
{
	if (carries_no_ip(device))
		return fail(error, -EOPNOTSUPP,
			    "%s is of link type %u, which carries no IP packets", device->name,
			    device->type);
	if (hooks->filter_needs & NEEDS_LINK && !interface_of(device).ethernet)
		return fail(error, -EINVAL, "the filter tests Ethernet addresses, and %s has none",
			    device->name);
	if (hooks->filter_needs & NEEDS_VLAN && takes_xdp(hooks, device) &&
	    offloads_strip_vlan_tags(&hooks->offloads, device->index))
		return fail(
			error, -EINVAL,
			"the filter tests VLAN tags, which %s strips before XDP sees them: use a "
			"tc hook, or 'ethtool -K %s rxvlan off'",
			device->name, device->name);
	return 0;
}

int hooks_check_named(const struct hooks *hooks, const struct device *device,
		      struct ipring_error *error)
{
	if (is_harmed_by_xdp(hooks, device))
		return fail(error, -EINVAL,
			    "%s is a veth, where native XDP makes the peer drop real traffic: use "
			    "a tc hook, or insist with the hook xdp-forced",
			    device->name);
	return hooks_check(hooks, device, error);
}

/* Each attachment is a descriptor, and 1,000 interfaces take twice the usual soft limit. */
static int attach_program(int program_fd, uint32_t ifindex, int type, uint32_t flags)
{
	LIBBPF_OPTS(bpf_link_create_opts, options, .flags = flags);
	struct rlimit limit;
	int fd = bpf_link_create(program_fd, (int)ifindex, type, &options);

	if ((fd >= 0 || fd == -EMFILE) && !getrlimit(RLIMIT_NOFILE, &limit) &&
	    limit.rlim_cur < limit.rlim_max && (fd < 0 || (rlim_t)fd > limit.rlim_cur / 2)) {
		limit.rlim_cur = limit.rlim_max;
		if (!setrlimit(RLIMIT_NOFILE, &limit) && fd < 0)
			fd = bpf_link_create(program_fd, (int)ifindex, type, &options);
	}
	return fd;
}

static int attach_tcx(const struct device *device, enum ipring_direction direction, int program_fd,
		      struct ipring_error *error)
{
	int fd = attach_program(program_fd, device->index,
				direction == IPRING_IN ? TCX_INGRESS : TCX_EGRESS, TCX_FIRST);

	if (fd >= 0)
		return fd;
	return fail(error, fd == -EINVAL ? -EOPNOTSUPP : fd, "cannot attach to %s: %s",
		    device->name,
		    fd == -ERANGE ? "its hook holds all the programs it can" : strerror(-fd));
}

/* A BPF link never replaces another XDP program. */
static int attach_xdp(struct hooks *hooks, const struct device *device, int program_fd,
		      struct ipring_error *error)
{
	bool native = hooks->incoming == IPRING_HOOK_XDP;
	int fd;

	if (!native)
		offloads_note(&hooks->offloads, device->index);
	fd = attach_program(program_fd, device->index, BPF_XDP,
			    native ? XDP_FLAGS_DRV_MODE : XDP_FLAGS_SKB_MODE);
	offloads_compare(&hooks->offloads);
	if (fd >= 0)
		return fd;
	if (fd == -EBUSY || fd == -EEXIST)
		return fail(error, -EBUSY, "%s is busy: it already has an XDP program",
			    device->name);
	if (fd == -ERANGE)
		return fail(error, fd, "the MTU of %s (%u) or of its peer is too large for XDP",
			    device->name, device->mtu);
	if (native && (fd == -EOPNOTSUPP || fd == -EINVAL))
		return fail(
			error, -EOPNOTSUPP,
			"the driver of %s has no native XDP, or none at MTU %u: try xdp-generic",
			device->name, device->mtu);
	return fail(error, fd == -EINVAL ? -EOPNOTSUPP : fd, "cannot attach XDP to %s: %s",
		    device->name, strerror(-fd));
}

static int attach_one(struct hooks *hooks, const struct device *device,
		      enum ipring_direction direction, struct attachment *attachment,
		      struct ipring_error *error)
{
	struct ipring_interface iface = interface_of(device);
	enum program_kind kind = kind_for(hooks, iface.ethernet, direction);
	int *attached_fd = &attachment->fds[direction == IPRING_OUT];
	int program_fd, result;

	if (*attached_fd >= 0)
		return 0;
	if (direction == IPRING_IN && is_xdp(hooks->incoming) && !takes_xdp(hooks, device)) {
		kind = iface.ethernet ? ETHERNET_IN : RAW_IN;
		if (!attachment->clsact)
			changes_notice(hooks->changes,
				       "%s %s: its incoming packets are taken at tc", device->name,
				       why_not_xdp(hooks, device));
	}
	program_fd = hooks->program->fds[kind];

	if (kind != ETHERNET_XDP && hooks->outgoing == IPRING_HOOK_CLSACT) {
		result = clsact_attach(&hooks->clsact, &iface, direction, program_fd, error);
		attachment->clsact |= result >= 0;
		if (result == CLSACT_ADDED_LATE)
			changes_notice(
				hooks->changes,
				"a tc filter at priority 1 on %s runs before ipring, and may "
				"hide packets from it",
				device->name);
		return result < 0 ? result : result != CLSACT_PRESENT;
	}
	result = kind == ETHERNET_XDP ? attach_xdp(hooks, device, program_fd, error) :
					attach_tcx(device, direction, program_fd, error);
	if (result < 0)
		return result;
	*attached_fd = result;
	return 1;
}

static int set_promisc(const struct hooks *hooks, uint32_t ifindex, bool on)
{
	const struct packet_mreq promisc = { .mr_ifindex = (int)ifindex,
					     .mr_type = PACKET_MR_PROMISC };

	return setsockopt(hooks->promisc_fd, SOL_PACKET,
			  on ? PACKET_ADD_MEMBERSHIP : PACKET_DROP_MEMBERSHIP, &promisc,
			  sizeof(promisc));
}

int hooks_attach(struct hooks *hooks, const struct device *device, struct attachment *attachment,
		 struct ipring_error *error)
{
	int added = 0, result;

	for (int direction = IPRING_IN; direction <= IPRING_OUT; direction++) {
		if (!hooks->wanted[direction])
			continue;
		result = attach_one(hooks, device, direction, attachment, error);
		if (result < 0)
			return result;
		added += result;
		/* Loopback shows each packet to both hooks. */
		if (device->type == ARPHRD_LOOPBACK)
			break;
	}
	if (hooks->promisc_fd >= 0 && !attachment->promisc) {
		if (set_promisc(hooks, device->index, true))
			return fail_system(error, -errno, "cannot turn on promiscuous mode");
		attachment->promisc = true;
	}
	return added;
}

/* Closing descriptors is not enough, since a forked child may hold copies of them. */
void hooks_detach(const struct hooks *hooks, uint32_t ifindex, struct attachment *attachment)
{
	for (size_t i = 0; i < ARRAY_SIZE(attachment->fds); i++) {
		if (attachment->fds[i] >= 0 && !hooks->forked)
			bpf_link_detach(attachment->fds[i]);
		close_fd(attachment->fds[i]);
	}
	if (attachment->clsact && !hooks->forked)
		clsact_detach(&hooks->clsact, ifindex);
	if (attachment->promisc && !hooks->forked)
		set_promisc(hooks, ifindex, false);
	*attachment = NOT_ATTACHED;
}
