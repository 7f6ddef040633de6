/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Counts packets by conversation and interface, an interval at a time. */
#include <net/if.h>

#include "table.h"

#define CONVERSATIONS_MAX (1u << 18)
/* After this long without a packet, a conversation has ended. */
#define IDLE_MAX_NS    (60 * (int64_t)NS_PER_SEC)
#define INTERFACES_MAX (UINT16_MAX + 1)

struct interface {
	char name[IFNAMSIZ];
	uint32_t index;
	bool in_use, gone;
	bool counts_esp; /* so what IPsec decrypts has been counted already */
	uint64_t dropped,
		qdisc_dropped;	   /* packets of this interval, lost by ipring and the qdisc */
	struct conversation other; /* what has no row, or no longer has one */
};

struct tally {
	struct table table;
	struct conversation **active; /* this interval's rows, "other" ones too, as they came */
	uint32_t active_count;
	uint32_t forget_at;	      /* idle rows are looked for once the table has this many */
	bool all_active;	      /* the table is full, and has no idle row to give up */
	bool any_gone;		      /* among the interfaces */
	struct interface *interfaces; /* INTERFACES_MAX of them */
	uint32_t interface_count;
	struct slot {
		uint64_t serial;
		uint16_t interface;
	} * slots; /* by the library's slot, modulo INTERFACES_MAX */
};

#define for_each_active(row, tally)                                       \
	for (struct conversation *const *next_ = (tally)->active, *(row); \
	     next_ < (tally)->active + (tally)->active_count && ((row) = *next_); next_++)

/* tally_free() is due even if this fails. */
int tally_init(struct tally *tally, uint32_t capacity);
void tally_free(struct tally *tally);

/* An ipring_handler. */
void tally_packet(void *tally, const struct ipring_packet *packet);
/* For options.on_sum, beside that handler. */
void tally_sum(void *tally, const struct ipring_sum *sum);
void tally_meet(struct tally *tally, const struct ipring_interface *iface);

/* Begins the next interval. It takes time only for the rows that were active. */
void tally_advance(struct tally *tally, int64_t now_ns);

/* Sums the conversations that have ended into "other". The tally does so itself as it grows. */
void tally_forget_idle(struct tally *tally, int64_t now_ns);
