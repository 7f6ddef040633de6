/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Counts packets by conversation and interface, an interval at a time. */
#include <net/if.h>

#include "table.h"

#define CONVERSATIONS_MAX (1u << 18)
#define INTERFACES_MAX	  (UINT16_MAX + 1)

struct interface {
	char name[IFNAMSIZ];
	uint32_t index;
	bool in_use, gone;
	bool counts_esp;	   /* so what IPsec decrypts has been counted already */
	struct conversation other; /* what has no row, or no longer has one */
};

struct tally {
	struct table table;
	struct interface *interfaces; /* INTERFACES_MAX of them */
	uint32_t interface_count;
	struct slot {
		uint64_t serial;
		uint16_t interface;
	} * slots; /* by the library's slot, modulo INTERFACES_MAX */
};

/* tally_free() is due even if this fails. */
int tally_init(struct tally *tally);
void tally_free(struct tally *tally);

/* An ipring_handler. */
void tally_packet(void *tally, const struct ipring_packet *packet);
void tally_meet(struct tally *tally, const struct ipring_interface *iface);

/* Begins the next interval. A row idle for that many is summed into "other"; with 0, every row. */
void tally_advance(struct tally *tally, uint32_t idle_intervals_max);
