/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Netlink requests on libnl, with the kernel's own errno as the result. */
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <netlink/attr.h>
#include <netlink/msg.h>
#include <netlink/netlink.h>
#include <stdbool.h>

typedef void (*netlink_visitor)(void *ctx, struct nlmsghdr *message);

struct device {
	char name[IFNAMSIZ];
	char kind[16]; /* such as "veth"; empty for hardware */
	uint64_t frames_in, frames_out;
	uint32_t index, master;
	uint32_t mtu;
	uint8_t address[6]; /* zeros unless it is Ethernet's */
	uint16_t type;
	bool up;
	bool running; /* it also has a carrier */
	bool deleted;
};

/* NULL with errno set on failure. Free with nl_socket_free(). */
struct nl_sock *netlink_open(int protocol);

/* Makes room for news, if privileges allow. After an overflow, the reader has to list afresh. */
void netlink_enlarge(struct nl_sock *socket, int size);

/* A socket that does not block, for the news of devices and, if asked, of tc. */
struct nl_sock *netlink_subscribe(bool tc);

/* NULL if memory is short, which netlink_request() then reports. */
struct nl_msg *netlink_message(int type, int flags, const void *header, size_t header_len);

/* Sends and frees the request, and shows each reply to visit, which may be NULL. */
int netlink_request(struct nl_sock *socket, struct nl_msg *request, netlink_visitor visit,
		    void *ctx);

/* Shows all waiting news to visit. Returns -ENOBUFS if some were lost. */
int netlink_read_events(struct nl_sock *socket, netlink_visitor visit, void *ctx);

bool netlink_parse_device(struct nlmsghdr *message, struct device *device);

int netlink_get_device(struct nl_sock *socket, uint32_t ifindex, struct device *device);

/* Sets *devices to an array to free(), and returns its length. */
int netlink_list_devices(struct nl_sock *socket, struct device **devices);
