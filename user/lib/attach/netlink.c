// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "netlink.h"

#include <errno.h>
#include <stdlib.h>

#include "error.h"

#define MESSAGE_BUFFER 32768
#define EVENT_BUFFER   (4 << 20)
#define DUMP_TRIES     16

struct exchange {
	netlink_visitor visit;
	void *ctx;
	int result;
	bool done;
};

struct nl_sock *netlink_open(int protocol)
{
	struct nl_sock *socket = nl_socket_alloc();
	int cause;

	if (!socket)
		return NULL;
	if (nl_connect(socket, protocol)) {
		cause = errno;
		nl_socket_free(socket);
		errno = cause;
		return NULL;
	}
	nl_socket_set_msg_buf_size(socket, MESSAGE_BUFFER);
	return socket;
}

void netlink_enlarge(struct nl_sock *socket, int size)
{
	setsockopt(nl_socket_get_fd(socket), SOL_SOCKET, SO_RCVBUFFORCE, &size, sizeof(size));
}

struct nl_sock *netlink_subscribe(bool tc)
{
	struct nl_sock *socket = netlink_open(NETLINK_ROUTE);

	if (!socket)
		return NULL;
	if (nl_socket_add_memberships(socket, RTNLGRP_LINK, tc ? RTNLGRP_TC : 0, 0) ||
	    nl_socket_set_nonblocking(socket)) {
		nl_socket_free(socket);
		errno = EIO;
		return NULL;
	}
	netlink_enlarge(socket, EVENT_BUFFER);
	return socket;
}

struct nl_msg *netlink_message(int type, int flags, const void *header, size_t header_len)
{
	struct nl_msg *message = nlmsg_alloc_simple(type, flags);

	/* A new message is a page long, so neither this nor our few attributes can overflow it. */
	if (message)
		nlmsg_append(message, (void *)header, header_len, NLMSG_ALIGNTO);
	return message;
}

/* Not nl_recvmsgs(), which folds the errno values that we must tell apart into one. */
static int receive(struct nl_sock *socket, struct exchange *exchange)
{
	struct sockaddr_nl sender;
	unsigned char *buffer;
	int len = nl_recv(socket, &sender, &buffer, NULL);

	if (len <= 0)
		return len == -NLE_AGAIN ? -EAGAIN : -ENOBUFS;
	for (struct nlmsghdr *message = (struct nlmsghdr *)buffer;
	     !sender.nl_pid && nlmsg_ok(message, len); message = nlmsg_next(message, &len)) {
		if (message->nlmsg_flags & NLM_F_DUMP_INTR)
			exchange->result = -EINTR;
		if (message->nlmsg_type == NLMSG_ERROR || message->nlmsg_type == NLMSG_DONE) {
			exchange->result = *(int *)nlmsg_data(message) ?: exchange->result;
			exchange->done = true;
		} else if (exchange->visit) {
			exchange->visit(exchange->ctx, message);
		}
	}
	free(buffer);
	return 0;
}

int netlink_request(struct nl_sock *socket, struct nl_msg *request, netlink_visitor visit,
		    void *ctx)
{
	struct exchange exchange = { .visit = visit, .ctx = ctx };
	int err;

	if (!request)
		return -ENOMEM;
	err = nl_send_auto(socket, request) < 0 ? -EIO : 0;
	nlmsg_free(request);
	while (!err && !exchange.done)
		err = receive(socket, &exchange);
	return err ?: exchange.result;
}

int netlink_read_events(struct nl_sock *socket, netlink_visitor visit, void *ctx)
{
	struct exchange exchange = { .visit = visit, .ctx = ctx };
	int err, lost = 0;

	while ((err = receive(socket, &exchange)) != -EAGAIN) {
		if (err && lost)
			break;
		lost = lost ?: err;
	}
	return lost;
}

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

bool netlink_parse_device(struct nlmsghdr *message, struct device *device)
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
	netlink_parse_device(message, device);
}

int netlink_get_device(struct nl_sock *socket, uint32_t ifindex, struct device *device)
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

	if (list->count == list->capacity) {
		int capacity = 2 * list->capacity + 16;
		struct device *devices = reallocarray(list->devices, capacity, sizeof(*devices));

		if (!devices) {
			list->out_of_memory = true;
			return;
		}
		list->devices = devices;
		list->capacity = capacity;
	}
	list->count += netlink_parse_device(message, &list->devices[list->count]);
}

int netlink_list_devices(struct nl_sock *socket, struct device **devices)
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
