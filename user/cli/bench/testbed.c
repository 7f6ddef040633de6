// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "bench.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <linux/veth.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli.h"
#include "netlink.h"
#include "run/messages.h"

static int new_namespace(int *fd)
{
	int setting;

	if (unshare(CLONE_NEWNET))
		return errno == EPERM ?
			       failure(-EPERM, "permission denied: run 'sudo ipring bench'") :
			       errno_failure("cannot make a network namespace: %m");
	*fd = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
	/* IPv6 would chatter. */
	setting = open("/proc/sys/net/ipv6/conf/default/disable_ipv6", O_WRONLY | O_CLOEXEC);
	if (setting >= 0) {
		dprintf(setting, "1");
		close(setting);
	}
	return *fd < 0 ? errno_failure("cannot hold the network namespace: %m") : 0;
}

/* Both ends have one address, which is where frames go when there is no ARP. */
static void describe_end(struct nl_msg *message)
{
	static const uint8_t address[] = { 2, 0, 0, 0, 0, 1 };
	struct ifinfomsg header = { .ifi_flags = IFF_NOARP, .ifi_change = IFF_NOARP };

	nlmsg_append(message, &header, sizeof(header), NLMSG_ALIGNTO);
	nla_put_string(message, IFLA_IFNAME, PAIR_INTERFACE);
	nla_put(message, IFLA_ADDRESS, sizeof(address), address);
}

static int add_veth(int peer_netns)
{
	struct nl_sock *socket = netlink_open(NETLINK_ROUTE);
	struct nlattr *info, *data, *peer;
	struct nl_msg *message;
	int err;

	if (!socket)
		return errno_failure("cannot make a veth pair: %m");
	message = nlmsg_alloc_simple(RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL);
	if (message) {
		describe_end(message);
		info = nla_nest_start(message, IFLA_LINKINFO);
		nla_put_string(message, IFLA_INFO_KIND, "veth");
		data = nla_nest_start(message, IFLA_INFO_DATA);
		peer = nla_nest_start(message, VETH_INFO_PEER);
		describe_end(message);
		nla_put_u32(message, IFLA_NET_NS_FD, peer_netns);
		nla_nest_end(message, peer);
		nla_nest_end(message, data);
		nla_nest_end(message, info);
	}
	err = netlink_request(socket, message, NULL, NULL);
	nl_socket_free(socket);
	return err ? failure(-EIO, "cannot make a veth pair: %s", strerror(-err)) : 0;
}

struct sockaddr_in pair_address(enum end end, uint16_t port)
{
	return (struct sockaddr_in){ .sin_family = AF_INET,
				     .sin_port = htons(port),
				     .sin_addr.s_addr =
					     inet_addr(end == NEAR ? NEAR_ADDRESS : FAR_ADDRESS) };
}

static int bring_up(const struct pair *pair, enum end end)
{
	struct ifreq address = { .ifr_name = PAIR_INTERFACE };
	struct ifreq flags = { .ifr_name = PAIR_INTERFACE, .ifr_flags = IFF_UP | IFF_NOARP };
	struct sockaddr_in own = pair_address(end, 0);
	int err = pair_enter(pair, end), fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	memcpy(&address.ifr_addr, &own, sizeof(own));
	if (!err && (ioctl(fd, SIOCSIFADDR, &address) || ioctl(fd, SIOCSIFFLAGS, &flags)))
		err = errno_failure("cannot bring up the veth pair: %m");
	close(fd);
	return err;
}

int pair_create(struct pair *pair)
{
	int err = new_namespace(&pair->netns[FAR]);

	if (!err)
		err = new_namespace(&pair->netns[NEAR]);
	if (!err)
		err = add_veth(pair->netns[FAR]);
	if (!err)
		err = bring_up(pair, FAR);
	if (!err)
		err = bring_up(pair, NEAR);
	return err;
}

int pair_enter(const struct pair *pair, enum end end)
{
	if (setns(pair->netns[end], CLONE_NEWNET))
		return errno_failure("cannot enter a network namespace: %m");
	return 0;
}

uint64_t pair_packets(const struct pair *pair)
{
	struct ifaddrs *all;
	uint64_t packets = 0;

	if (pair_enter(pair, NEAR))
		return 0;
	if (getifaddrs(&all)) {
		say("cannot read the interface's counters: %m");
		return 0;
	}
	for (const struct ifaddrs *entry = all; entry; entry = entry->ifa_next) {
		const struct rtnl_link_stats *stats = entry->ifa_data;

		if (stats && !strcmp(entry->ifa_name, PAIR_INTERFACE))
			packets = (uint64_t)stats->rx_packets + stats->tx_packets;
	}
	freeifaddrs(all);
	return packets;
}

static const cpu_set_t *allowed_cpus(void)
{
	static cpu_set_t allowed;

	if (!CPU_COUNT(&allowed) && sched_getaffinity(0, sizeof(allowed), &allowed))
		CPU_SET(0, &allowed);
	return &allowed;
}

unsigned int cpu_count(void)
{
	return CPU_COUNT(allowed_cpus());
}

void pin_to_cpu(unsigned int nth)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	nth %= cpu_count();
	for (int cpu = 0; !CPU_COUNT(&one); cpu++)
		if (CPU_ISSET(cpu, allowed_cpus()) && !nth--)
			CPU_SET(cpu, &one);
	sched_setaffinity(0, sizeof(one), &one);
}
