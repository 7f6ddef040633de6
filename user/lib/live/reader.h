/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The reader of a live capture. docs/batches.md explains how its parts work together. */
#include <stdbool.h>
#include <stdint.h>

#include "attach/attach.h"
#include "clock.h"
#include "drop_names.h"
#include "merge.h"
#include "owner_changes.h"
#include "record.h"
#include "source.h"

/*
 * sums.c: the reader's half of bpf/sum.h: takes the sums that the CPUs have made, a round at a
 * time.
 */

struct sums {
	/* Set by the owner. The rest starts zeroed. */
	struct sum_table *sum_tables; /* two for each CPU; NULL if the kernel does not sum */
	struct control *control;
	struct owner_changes *owner_changes; /* or NULL */
	unsigned int cpus;

	bool flipped;		  /* the tables that the CPUs have left are not yet empty */
	unsigned int cpu, bucket; /* how far they are */
	uint64_t flipped_ns;
};

/* Flips the CPUs to their other tables. Once merge_begin() succeeds, none is in the old one. */
void sums_flip(struct sums *sums, const struct boot_clock *clock);

/* Whether the reader stalled after the flip, so that the new tables hold much from before this. */
bool sums_are_behind(const struct sums *sums, uint64_t watermark);

/* Whether the old tables hold any. */
bool sums_are_waiting(const struct sums *sums);

/* Takes the next sum of the old tables, which lasts until they flip again. NULL after the last. */
const struct sum *sums_next(struct sums *sums);

/*
 * wake.c: decides when the reader's next round begins. docs/batches.md has a table of the states.
 */

enum reader_state {
	READER_ASLEEP,	  /* no timer runs: the next packet wakes the reader */
	READER_FLOWING,	  /* the timer wakes it within the latency, or a backlog does sooner */
	READER_DOZING,	  /* a round was empty, and one more checks that no packet has slipped by */
	READER_IMMEDIATE, /* every packet wakes it; this state is never left */
};

struct waker {
	enum reader_state state;
	struct ipring *capture;
	struct control *control; /* set by waker_start() */
	size_t backlog_limit;	 /* likewise */
	uint64_t period_ns;
	uint64_t traffic_ns; /* when the last round with records ended */
	uint64_t hold_ns;    /* how long a round waits for the socket events of its packets */
	int timer_fd;
};

/* waker_close() is due even if this fails. */
int waker_open(struct waker *waker, struct ipring *capture, const struct ipring_options *options);
void waker_start(struct waker *waker, struct control *control, size_t backlog_limit);
void waker_close(struct waker *waker);

/* Call before the round takes its watermark. */
void waker_begin_round(struct waker *waker);

/* For a round that could not begin because a CPU was in the middle of a record. */
void waker_retry_soon(struct waker *waker);

/* Returns true, with a wake-up arranged, while the round must wait before it is delivered. */
bool waker_holds_round(struct waker *waker, const struct merge *merge, uint64_t now_ns);

/* Arranges the next wake-up, or returns true if another round must follow at once. */
bool waker_end_round(struct waker *waker, const struct merge *merge, bool had_records,
		     uint64_t now_ns);

/*
 * interfaces.c: the reader's table of interfaces, kept up to date from the link monitor's changes.
 */

#define INTERFACE_BUCKETS 1024

struct interface {
	struct ipring_interface iface;
	struct device latest;
	uint64_t since_ns, until_ns; /* by the boot clock: when it was in the namespace */
	uint64_t earlier_drops;	     /* in its bucket, of interfaces before it */
	bool refused;
	struct interface *next_in_bucket; /* newest first */
	struct interface *next_gone;
};

struct interfaces {
	const struct departure *departures;
	const uint64_t *drop_buckets; /* or NULL */
	struct interface **slots;     /* slot 0 is the unknown's */
	uint32_t slot_count, first_free_slot;
	struct interface *gone_lately, *gone_earlier;
	struct change *updates,
		**updates_end; /* oldest first: new names that packets have yet to reach */
	struct interface *buckets[INTERFACE_BUCKETS];
	struct interface unknown; /* stands for a device that the table does not have */
};

void interfaces_init(struct interfaces *interfaces, const struct departure *departures,
		     const uint64_t *drop_buckets);
/* Accepts a zeroed table. */
void interfaces_free(struct interfaces *interfaces);

/* Takes an interface's coming or going. Returns 0 or -ENOMEM. */
int interfaces_apply(struct interfaces *interfaces, const struct change *change);

/* Takes over a CHANGE_UPDATED, and holds it back, since packets from before it may still wait. */
void interfaces_update_later(struct interfaces *interfaces, struct change *change);
/* Applies the updates up to this time. */
void interfaces_catch_up(struct interfaces *interfaces, uint64_t boot_ns);

/* Call after each round. An interface is kept for one more, which may hold its last packets. */
void interfaces_forget_gone(struct interfaces *interfaces);

/* The interface that had this index at that time, or NULL. It may have left the namespace since. */
struct interface *interfaces_find(struct interfaces *interfaces, uint32_t ifindex,
				  uint64_t boot_ns);

const struct ipring_interface *interfaces_next(const struct interfaces *interfaces,
					       const struct ipring_interface *previous);
int interfaces_dropped(const struct interfaces *interfaces, const struct ipring_interface *iface,
		       uint64_t *dropped);

/* When the interface left the namespace, if that was after since_ns; otherwise UINT64_MAX. */
static inline uint64_t departure_ns(const struct departure *departures, uint32_t ifindex,
				    uint64_t since_ns)
{
	const struct departure *departure = &departures[ifindex % DEPARTURE_BUCKETS];

	if (departure->ifindex != ifindex || departure->boot_ns < since_ns)
		return UINT64_MAX;
	return departure->boot_ns;
}

static inline uint64_t bucket_drops(const uint64_t *drop_buckets, uint32_t ifindex)
{
	if (!drop_buckets)
		return 0;
	return __atomic_load_n(&drop_buckets[ifindex % DROP_BUCKETS], __ATOMIC_RELAXED);
}

/* delivery.c: turns a round's records and sums into what the handlers take, and dispatches them. */

struct delivery {
	/* Borrowed, and set by the owner. The rest starts zeroed. */
	struct ipring *capture;
	struct interfaces *interfaces;
	const struct boot_clock *clock;
	const enum ipring_hook *incoming_hook;
	struct drop_names *drop_names; /* these two only with IPRING_DROPS */
	bool watches_any;

	struct ipring_packet packet;
	uint32_t packet_ifindex; /* for which packet.iface holds; 0 has it looked up again */
	uint64_t last_boot_ns;
	bool had_records; /* since the owner last cleared this */
	bool told_of_unread;
};

/*
 * Goes on with the round that merge_begin() began. Returns true at its end, or false as soon as the
 * capture has delivered until packets in all, or must halt.
 */
bool deliver_round(struct delivery *delivery, struct merge *merge, uint64_t until);

/* The same for the round's sums, each of which takes the budget of one packet. */
bool deliver_sums(struct delivery *delivery, struct sums *sums, uint64_t watermark, uint64_t until);
