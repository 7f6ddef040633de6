// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "attach.h"

#include <errno.h>

#include "array.h"

#define DUMP_TRIES 16

static void parse_attribute(struct nlattr *attribute, struct device *device)
{
	struct rtnl_link_stats64 stats = { 0 };
	struct nlattr *kind;

	switch (nla_type(attribute)) {
	case IFLA_IFNAME:
		nla_strlcpy(device->name, attribute, sizeof(device->name));
		break;
	case IFLA_MTU:
		device->mtu = nla_get_u32(attribute);
		break;
	case IFLA_MASTER:
		device->master = nla_get_u32(attribute);
		break;
	case IFLA_ADDRESS:
		if (nla_len(attribute) == sizeof(device->address))
			nla_memcpy(device->address, attribute, sizeof(device->address));
		break;
	case IFLA_STATS64:
		nla_memcpy(&stats, attribute, sizeof(stats));
		device->frames_in = stats.rx_packets;
		/* Outgoing frames pass the hook before the device can drop them. */
		device->frames_out = stats.tx_packets + stats.tx_dropped;
		break;
	case IFLA_LINKINFO:
		kind = nla_find(nla_data(attribute), nla_len(attribute), IFLA_INFO_KIND);
		if (kind)
			nla_strlcpy(device->kind, kind, sizeof(device->kind));
		break;
	}
}

bool device_parse(struct nlmsghdr *message, struct device *device)
{
	const struct ifinfomsg *info = nlmsg_data(message);
	struct nlattr *attribute;
	int left;

	/* AF_BRIDGE messages are about a port joining or leaving a bridge. */
	if ((message->nlmsg_type != RTM_NEWLINK && message->nlmsg_type != RTM_DELLINK) ||
	    info->ifi_family != AF_UNSPEC)
		return false;
	*device = (struct device){
		.index = info->ifi_index,
		.type = info->ifi_type,
		.up = info->ifi_flags & IFF_UP,
		.running = info->ifi_flags & IFF_RUNNING,
		.deleted = message->nlmsg_type == RTM_DELLINK,
	};
	nlmsg_for_each_attr (attribute, message, sizeof(*info), left)
		parse_attribute(attribute, device);
	/* Wireless events come as messages about the device, with little but its name. */
	return *device->name && nlmsg_find_attr(message, sizeof(*info), IFLA_MTU);
}

static void note_device(void *device, struct nlmsghdr *message)
{
	device_parse(message, device);
}

int device_get(struct nl_sock *socket, uint32_t ifindex, struct device *device)
{
	const struct ifinfomsg header = { .ifi_family = AF_UNSPEC, .ifi_index = (int)ifindex };

	*device = (struct device){ 0 };
	return netlink_request(socket, netlink_message(RTM_GETLINK, 0, &header, sizeof(header)),
			       note_device, device);
}

struct device_list {
	struct device *devices;
	int count, capacity;
	bool out_of_memory;
};

static void append_device(void *ctx, struct nlmsghdr *message)
{
	struct device_list *list = ctx;

	if (array_reserve(list->devices, list->capacity, list->count + 1))
		list->count += device_parse(message, &list->devices[list->count]);
	else
		list->out_of_memory = true;
}

int devices_list(struct nl_sock *socket, struct device **devices)
{
	const struct ifinfomsg header = { .ifi_family = AF_UNSPEC };
	struct device_list list = { 0 };
	int err = -EINTR;

	/* A dump during which devices come or go may miss others. */
	for (int try = 0; try < DUMP_TRIES && err == -EINTR; try++) {
		list.count = 0;
		err = netlink_request(
			socket, netlink_message(RTM_GETLINK, NLM_F_DUMP, &header, sizeof(header)),
			append_device, &list);
	}
	*devices = list.devices;
	if (list.out_of_memory)
		return -ENOMEM;
	return err && err != -EINTR ? err : list.count;
}
