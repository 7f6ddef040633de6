/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The reader's table of interfaces, kept up to date from the follower's changes. */
#include "attach/changes.h"
#include "record.h"

#define LINK_BUCKETS 1024

struct link {
	struct ipring_interface iface;
	struct link_message latest;
	uint64_t since_ns, until_ns; /* by the boot clock: when it was in the namespace */
	uint64_t earlier_drops;	     /* in its bucket, of links before it */
	bool refused;
	struct link *next_in_bucket; /* newest first */
	struct link *next_gone;
};

struct links {
	const struct departure *departures;
	const uint64_t *drop_buckets; /* or NULL */
	struct link **slots;	      /* slot 0 is the stranger's */
	uint32_t slot_count, first_free_slot;
	uint64_t last_serial;
	struct link *gone_lately, *gone_earlier;
	struct link *buckets[LINK_BUCKETS];
	struct link stranger; /* stands for a device that the table does not have */
};

void links_init(struct links *links, const struct departure *departures,
		const uint64_t *drop_buckets);
/* Accepts a zeroed table. */
void links_free(struct links *links);

/* Takes a change that is about an interface. Returns 0 or -ENOMEM. */
int links_apply(struct links *links, const struct change *change);

/* Call after each round. A link is kept for one more, which may hold its last packets. */
void links_forget_gone(struct links *links);

/* The link that had this index at that time, or NULL. It may have left the namespace since. */
struct link *links_find(struct links *links, uint32_t ifindex, uint64_t boot_ns);

const struct ipring_interface *links_next(const struct links *links,
					  const struct ipring_interface *previous);
int links_dropped(const struct links *links, const struct ipring_interface *iface,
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
