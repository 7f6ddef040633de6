/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Puts the loaded programs on an interface, by TCX, clsact or XDP, and takes them off. */
#include "changes.h"
#include "clsact.h"
#include "live/loader.h"
#include "offloads.h"

struct hooks_request {
	const struct program *program; /* not loaded yet */
	enum ipring_hook hook;
	bool incoming, outgoing, promisc;
	unsigned int filter_needs;
};

struct hooks {
	const struct program *program;
	struct changes *changes; /* takes the notices */
	bool wanted[IPRING_OUT + 1];
	unsigned int filter_needs;
	enum ipring_hook incoming; /* TCX, CLSACT, XDP or XDP_GENERIC */
	enum ipring_hook outgoing; /* TCX or CLSACT, also for what XDP cannot take */
	bool xdp_on_veth;
	bool forked; /* the hooks are the parent's, so detaching only closes descriptors */
	struct clsact clsact;
	struct offloads offloads;
	int promisc_fd;
};

/* What holds the programs on one interface. */
struct attachment {
	int fds[2]; /* in, out */
	bool clsact, promisc;
};

#define NOT_ATTACHED ((struct attachment){ .fds = { -1, -1 } })

/* These are called inside the network namespace. hooks_close() is due even if this fails. */
int hooks_open(struct hooks *hooks, const struct hooks_request *request, struct nl_sock *netlink,
	       struct changes *changes, struct ipring_error *error);
void hooks_close(struct hooks *hooks);

/* A bit for each enum program_kind that such an interface may take. */
unsigned int hooks_programs_for(const struct hooks *hooks, bool ethernet);

/* Fails if the interface carries no IP, or the hook cannot see there what the filter tests. */
int hooks_check(const struct hooks *hooks, const struct device *device, struct ipring_error *error);
/* For an interface that the user has named: also fails where the hook would do harm. */
int hooks_check_named(const struct hooks *hooks, const struct device *device,
		      struct ipring_error *error);

/*
 * Attaches what is not attached yet, and returns how many hooks that was. A failure leaves the rest
 * for hooks_detach().
 */
int hooks_attach(struct hooks *hooks, const struct device *device, struct attachment *attachment,
		 struct ipring_error *error);
void hooks_detach(const struct hooks *hooks, uint32_t ifindex, struct attachment *attachment);
