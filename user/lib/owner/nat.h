/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include "ipring.h"
#include "nat_table.h"

/* nat.c: the connections that NAT translates in one network namespace, from connection tracking. */

struct conntrack_entry {
	/* The tuples of the first packet and of a reply. NAT makes them no mirror images. */
	struct tuple original, reply;
	bool ended; /* connection tracking has forgotten it */
};

typedef void (*conntrack_visitor)(void *ctx, const struct conntrack_entry *conntrack);

struct nat;

/*
 * Subscribes in the calling thread's network namespace, and shows the translations that exist. A
 * kernel without connection tracking has none, which is no failure. nat_close() accepts NULL.
 *
 * By default the kernel reports only on connections that began while somebody was subscribed, so
 * those that exist now may never be shown as ended. A translation may be shown twice.
 */
int nat_open(struct nat **nat, conntrack_visitor visit, void *ctx, struct ipring_error *error);
void nat_close(struct nat *nat);

/* Why entries will be missed, in words for the user, or NULL. */
const char *nat_warning(const struct nat *nat);

/* Readable when there are events; -1 if there will be none. */
int nat_fd(const struct nat *nat);

/*
 * Shows the waiting events. Returns -ENOBUFS if some were lost, and nat_list() should then be
 * called, which needs CAP_NET_ADMIN.
 */
int nat_read(struct nat *nat, conntrack_visitor visit, void *ctx);
int nat_list(struct nat *nat, conntrack_visitor visit, void *ctx);
