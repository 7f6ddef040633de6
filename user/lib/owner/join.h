/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * Takes socket events and translations, and finds the owners of packets. It reads nothing from
 * the kernel itself. All times are by the boot clock.
 */
#include "join_tables.h"
#include "nat_table.h"

#define SHARED_OWNERS_MAX 1024

struct join {
	uint32_t flags; /* the capture's */
	uint32_t home;	/* the watched network namespace, as in an event */
	/* Packets outside this time get no owner, since a lost event may have been about them. */
	uint64_t sure_from_ns, sure_until_ns;
	/* References that keep alive the owners of packets with several sockets. */
	struct owner *shared[SHARED_OWNERS_MAX];
	unsigned int shared_count;
	struct fragment_cache fragments;
	struct nat_table nat; /* filled and freed by the caller */
	struct sockets sockets;
	struct tuples tuples;
};

/* The join starts zeroed. Set flags, home and tuples.dedup before the first event. */
int join_init(struct join *join, struct owner_choice *choice, uint32_t connections_max);
void join_free(struct join *join);

/* Begins a round of events. Packets up to delivered_ns will not be asked about again. */
void join_advance(struct join *join, uint64_t delivered_ns);

/* Returns 0 or -ENOMEM. */
int join_add_event(void *ctx, const struct socket_event *event); /* ctx is the join */

/* These set owner, from_owner, connection and, if asked for, the peer. */
void join_packet(struct join *join, struct ipring_packet *packet, uint64_t boot_ns);
void join_sum(struct join *join, struct ipring_sum *sum, uint64_t boot_ns);
