// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "reader.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "array.h"
#include "attach/attach.h"
#include "error.h"

static struct interface **bucket_of(struct interfaces *interfaces, uint32_t ifindex)
{
	return &interfaces->buckets[ifindex % INTERFACE_BUCKETS];
}

static void describe(struct interface *interface, const struct device *message)
{
	struct ipring_interface before = interface->iface;
	bool same_name = before.serial && !strcmp(interface->latest.name, message->name);

	interface->latest = *message;
	interface->iface = interface_of(&interface->latest);
	interface->iface.slot = before.slot;
	interface->iface.serial = same_name ? before.serial : new_serial();
	interface->iface.instance = before.instance ?: interface->iface.serial;
}

void interfaces_init(struct interfaces *interfaces, const struct departure *departures,
		     const uint64_t *drop_buckets)
{
	interfaces->departures = departures;
	interfaces->drop_buckets = drop_buckets;
	interfaces->first_free_slot = 1;
	interfaces->updates_end = &interfaces->updates;
	describe(&interfaces->unknown, &(struct device){ .name = "" });
}

void interfaces_free(struct interfaces *interfaces)
{
	interfaces_catch_up(interfaces, UINT64_MAX);
	for (uint32_t slot = 0; slot < interfaces->slot_count; slot++)
		free(interfaces->slots[slot]);
	free(interfaces->slots);
}

static int take_slot(struct interfaces *interfaces, struct interface *interface)
{
	uint32_t slot = interfaces->first_free_slot;

	while (slot < interfaces->slot_count && interfaces->slots[slot])
		slot++;
	if (!array_reserve(interfaces->slots, interfaces->slot_count, slot + 1))
		return -ENOMEM;
	interfaces->slots[slot] = interface;
	interfaces->first_free_slot = slot + 1;
	interface->iface.slot = slot;
	return 0;
}

static int add(struct interfaces *interfaces, const struct change *change)
{
	struct interface *interface = calloc(1, sizeof(*interface));

	if (!interface || take_slot(interfaces, interface)) {
		free(interface);
		return -ENOMEM;
	}
	describe(interface, &change->device);
	interface->since_ns = change->boot_ns;
	interface->until_ns = UINT64_MAX;
	interface->earlier_drops = change->earlier_drops;
	interface->next_in_bucket = *bucket_of(interfaces, change->device.index);
	*bucket_of(interfaces, change->device.index) = interface;
	return 0;
}

struct interface *interfaces_find(struct interfaces *interfaces, uint32_t ifindex, uint64_t boot_ns)
{
	struct interface *interface = *bucket_of(interfaces, ifindex);

	while (interface && (interface->iface.index != ifindex || interface->since_ns > boot_ns))
		interface = interface->next_in_bucket;
	/* The kernel side knows of a departure before the link monitor does. */
	if (interface)
		interface->until_ns =
			MIN(interface->until_ns,
			    departure_ns(interfaces->departures, ifindex, interface->since_ns));
	return interface;
}

int interfaces_apply(struct interfaces *interfaces, const struct change *change)
{
	struct interface *interface;

	if (change->kind == CHANGE_APPEARED)
		return add(interfaces, change);
	interface = interfaces_find(interfaces, change->device.index, UINT64_MAX);
	if (!interface)
		return 0;
	interface->until_ns = MIN(interface->until_ns, change->boot_ns);
	interface->refused = change->kind == CHANGE_REFUSED;
	interface->next_gone = interfaces->gone_lately;
	interfaces->gone_lately = interface;
	return 0;
}

void interfaces_update_later(struct interfaces *interfaces, struct change *change)
{
	change->next = NULL;
	*interfaces->updates_end = change;
	interfaces->updates_end = &change->next;
}

void interfaces_catch_up(struct interfaces *interfaces, uint64_t boot_ns)
{
	struct change *change;

	while ((change = interfaces->updates) && change->boot_ns <= boot_ns) {
		struct interface *interface =
			interfaces_find(interfaces, change->device.index, change->boot_ns);

		if (interface)
			describe(interface, &change->device);
		interfaces->updates = change->next;
		if (!change->next)
			interfaces->updates_end = &interfaces->updates;
		free(change);
	}
}

void interfaces_forget_gone(struct interfaces *interfaces)
{
	while (interfaces->gone_earlier) {
		struct interface *interface = interfaces->gone_earlier,
				 **at = bucket_of(interfaces, interface->iface.index);

		while (*at != interface)
			at = &(*at)->next_in_bucket;
		*at = interface->next_in_bucket;
		interfaces->slots[interface->iface.slot] = NULL;
		interfaces->first_free_slot =
			MIN(interfaces->first_free_slot, interface->iface.slot);
		interfaces->gone_earlier = interface->next_gone;
		free(interface);
	}
	interfaces->gone_earlier = interfaces->gone_lately;
	interfaces->gone_lately = NULL;
}

const struct ipring_interface *interfaces_next(const struct interfaces *interfaces,
					       const struct ipring_interface *previous)
{
	for (uint32_t slot = previous ? previous->slot + 1 : 0; slot < interfaces->slot_count;
	     slot++)
		if (interfaces->slots[slot] && !interfaces->slots[slot]->refused)
			return &interfaces->slots[slot]->iface;
	return NULL;
}

int interfaces_dropped(const struct interfaces *interfaces, const struct ipring_interface *iface,
		       uint64_t *dropped)
{
	const struct interface *interface =
		iface->slot < interfaces->slot_count ? interfaces->slots[iface->slot] : NULL;

	if (!interface)
		return -ENODATA;
	for (const struct interface *other = interfaces->buckets[iface->index % INTERFACE_BUCKETS];
	     other; other = other->next_in_bucket)
		if (other != interface && !other->refused &&
		    other->iface.index % DROP_BUCKETS == iface->index % DROP_BUCKETS)
			return -ENODATA;
	*dropped = bucket_drops(interfaces->drop_buckets, iface->index) - interface->earlier_drops;
	return 0;
}
