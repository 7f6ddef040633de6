/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The reader's table of interfaces, kept up to date from the link monitor's changes. */
#include "attach/attach.h"
#include "record.h"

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
