/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * Filters on the clsact qdisc, for kernels without TCX. They outlive a killed process, so each is
 * named after a token, and the token's owner holds an abstract socket of that name for as long as
 * it lives. Every call is made inside the interface's network namespace.
 */
#include "ipring.h"
#include "netlink.h"

struct clsact {
	struct nl_sock *netlink; /* borrowed */
	uint32_t token;
	int alive_fd;
};

int clsact_claim_token(struct clsact *clsact, struct ipring_error *error);

/*
 * Returns 0 if the filter is in place, 1 if it was added, 2 if it was added but another runs
 * before it, or a negative errno.
 */
enum { CLSACT_PRESENT, CLSACT_ADDED, CLSACT_ADDED_LATE };
int clsact_attach(const struct clsact *clsact, const struct ipring_interface *iface,
		  enum ipring_direction direction, int program_fd, struct ipring_error *error);

/* These remove the qdisc too, if an ipring made it and it is left empty. */
void clsact_detach(const struct clsact *clsact, uint32_t ifindex);
/* Returns how many filters of dead owners it removed. */
int clsact_remove_stale(const struct clsact *clsact, uint32_t ifindex);
