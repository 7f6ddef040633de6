/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The interfaces of a network namespace, and which of them the user has named. */
#include "ipring.h"
#include "netlink.h"
#include "netns.h"

struct host {
	struct netns netns;
	struct nl_sock *netlink;
};

/* Leaves the thread inside the namespace. host_close() is due even if this fails. */
int host_enter(struct host *host, const char *netns, struct ipring_error *error);
void host_close(struct host *host);

bool names_any(const char *names);

/* Sets *devices to an array to free(), without repeats, and returns its length. */
int host_select(const struct host *host, const char *names, struct device **devices,
		struct ipring_error *error);

/* A VRF's traffic passes the hooks of its members, not its own. The error names them. */
int host_refuse_vrf(const struct host *host, const struct device *device,
		    struct ipring_error *error);

/* The result borrows the device's name. */
struct ipring_interface interface_of(const struct device *device);
