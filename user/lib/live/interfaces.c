// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "interfaces.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "attach/selection.h"
#include "error.h"

static struct link **bucket_of(struct links *links, uint32_t ifindex)
{
	return &links->buckets[ifindex % LINK_BUCKETS];
}

static void describe(struct links *links, struct link *link, const struct link_message *message)
{
	struct ipring_interface before = link->iface;
	bool same_name = before.serial && !strcmp(link->latest.name, message->name);

	link->latest = *message;
	link->iface = interface_of(&link->latest);
	link->iface.slot = before.slot;
	link->iface.serial = same_name ? before.serial : ++links->last_serial;
}

void links_init(struct links *links, const struct departure *departures,
		const uint64_t *drop_buckets)
{
	links->departures = departures;
	links->drop_buckets = drop_buckets;
	links->first_free_slot = 1;
	describe(links, &links->stranger, &(struct link_message){ .name = "" });
}

void links_free(struct links *links)
{
	for (uint32_t slot = 0; slot < links->slot_count; slot++)
		free(links->slots[slot]);
	free(links->slots);
}

static int take_slot(struct links *links, struct link *link)
{
	uint32_t slot = links->first_free_slot;

	while (slot < links->slot_count && links->slots[slot])
		slot++;
	if (slot >= links->slot_count) {
		struct link **slots = reallocarray(links->slots, 2UL * slot, sizeof(struct link *));

		if (!slots)
			return -ENOMEM;
		memset(slots + links->slot_count, 0,
		       (2UL * slot - links->slot_count) * sizeof(struct link *));
		links->slots = slots;
		links->slot_count = 2 * slot;
	}
	links->slots[slot] = link;
	links->first_free_slot = slot + 1;
	link->iface.slot = slot;
	return 0;
}

static int add(struct links *links, const struct change *change)
{
	struct link *link = calloc(1, sizeof(*link));

	if (!link || take_slot(links, link)) {
		free(link);
		return -ENOMEM;
	}
	describe(links, link, &change->link);
	link->since_ns = change->boot_ns;
	link->until_ns = UINT64_MAX;
	link->earlier_drops = change->earlier_drops;
	link->next_in_bucket = *bucket_of(links, change->link.index);
	*bucket_of(links, change->link.index) = link;
	return 0;
}

struct link *links_find(struct links *links, uint32_t ifindex, uint64_t boot_ns)
{
	struct link *link = *bucket_of(links, ifindex);

	while (link && (link->iface.index != ifindex || link->since_ns > boot_ns))
		link = link->next_in_bucket;
	/* The kernel side knows of a departure before the follower does. */
	if (link)
		link->until_ns = MIN(link->until_ns,
				     departure_ns(links->departures, ifindex, link->since_ns));
	return link;
}

int links_apply(struct links *links, const struct change *change)
{
	struct link *link;

	if (change->kind == CHANGE_APPEARED)
		return add(links, change);
	link = links_find(links, change->link.index, UINT64_MAX);
	if (!link)
		return 0;
	if (change->kind == CHANGE_UPDATED) {
		describe(links, link, &change->link);
		return 0;
	}
	link->until_ns = MIN(link->until_ns, change->boot_ns);
	link->refused = change->kind == CHANGE_REFUSED;
	link->next_gone = links->gone_lately;
	links->gone_lately = link;
	return 0;
}

void links_forget_gone(struct links *links)
{
	while (links->gone_earlier) {
		struct link *link = links->gone_earlier, **at = bucket_of(links, link->iface.index);

		while (*at != link)
			at = &(*at)->next_in_bucket;
		*at = link->next_in_bucket;
		links->slots[link->iface.slot] = NULL;
		links->first_free_slot = MIN(links->first_free_slot, link->iface.slot);
		links->gone_earlier = link->next_gone;
		free(link);
	}
	links->gone_earlier = links->gone_lately;
	links->gone_lately = NULL;
}

const struct ipring_interface *links_next(const struct links *links,
					  const struct ipring_interface *previous)
{
	for (uint32_t slot = previous ? previous->slot + 1 : 0; slot < links->slot_count; slot++)
		if (links->slots[slot] && !links->slots[slot]->refused)
			return &links->slots[slot]->iface;
	return NULL;
}

int links_dropped(const struct links *links, const struct ipring_interface *iface,
		  uint64_t *dropped)
{
	const struct link *link =
		iface->slot < links->slot_count ? links->slots[iface->slot] : NULL;

	if (!link)
		return -ENODATA;
	for (const struct link *other = links->buckets[iface->index % LINK_BUCKETS]; other;
	     other = other->next_in_bucket)
		if (other != link && !other->refused &&
		    other->iface.index % DROP_BUCKETS == iface->index % DROP_BUCKETS)
			return -ENODATA;
	*dropped = bucket_drops(links->drop_buckets, iface->index) - link->earlier_drops;
	return 0;
}
