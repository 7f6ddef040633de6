/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Network devices, as rtnetlink describes them. */
#include <net/if.h>

#include "netlink.h"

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

/* False for a message that does not describe a whole device. */
bool device_parse(struct nlmsghdr *message, struct device *device);

int device_get(struct nl_sock *socket, uint32_t ifindex, struct device *device);

/* Sets *devices to an array to free(), and returns its length. */
int devices_list(struct nl_sock *socket, struct device **devices);
