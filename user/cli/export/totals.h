/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Counters since the start, by the name of the interface, in bounded memory. */
#include "escape.h"
#include "flows/flow_run.h"

#define TOTALS_NAMES_MAX 256

enum protocol_class { CLASS_TCP, CLASS_UDP, CLASS_ICMP, CLASS_OTHER, CLASSES };

struct total {
	char name[ESCAPED_SIZE(
		INTERFACE_NAME_SIZE)]; /* as plain UTF-8; empty if the position is free */
	uint64_t seen_ns;	       /* when an interface last had the name */
	struct ipring_amount amounts[CLASSES][2];
	uint64_t dropped, qdisc_dropped;
};

struct totals {
	struct total all[TOTALS_NAMES_MAX + 1]; /* the last is for all that have no position */
	uint16_t position_of[INTERFACES_MAX];	/* by the flow table's interface */
};

/* Adds the flow table's interval. */
int totals_add(struct totals *totals, struct ipring_flows *flows);

static inline struct total *total_of(struct totals *totals, const struct ipring_flow_key *key)
{
	return &totals->all[totals->position_of[key->interface]];
}
