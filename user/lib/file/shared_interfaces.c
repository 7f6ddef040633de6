// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "file.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "array.h"
#include "error.h"

static int compare(const void *first, const void *second)
{
	const struct shared_interface *a = first, *b = second;

	if (a->host != b->host)
		return a->host < b->host ? -1 : 1;
	if (a->link_type != b->link_type)
		return a->link_type < b->link_type ? -1 : 1;
	if (a->ordinal != b->ordinal)
		return a->ordinal < b->ordinal ? -1 : 1;
	return strcmp(a->iface.name, b->iface.name);
}

static void free_interface(void *interface)
{
	free((char *)((struct shared_interface *)interface)->iface.name);
	free(interface);
}

static struct shared_interface *find_or_add(struct shared_interfaces *all,
					    const struct shared_interface *key)
{
	struct shared_interface **found = tfind(key, &all->tree, compare), *added;

	if (found)
		return *found;
	if (!array_reserve(all->by_slot, all->capacity, all->count + 1))
		return NULL;
	added = malloc(sizeof(*added));
	if (!added)
		return NULL;
	*added = *key;
	added->iface.name = strdup(key->iface.name);
	added->iface.slot = all->count;
	added->iface.serial = new_serial();
	if (!added->iface.name || !tsearch(added, &all->tree, compare)) {
		free_interface(added);
		return NULL;
	}
	all->by_slot[all->count++] = added;
	return added;
}

/* Files of 0.1.0 and 0.2.0 tell no host, and their series may go on in files that name one. */
static uint64_t key_of_host(struct shared_interfaces *all, struct host host)
{
	if (host.named && !all->first_named_host)
		all->first_named_host = host.hash;
	return host.hash == all->first_named_host ? 0 : host.hash;
}

struct shared_interface *shared_interfaces_meet(struct shared_interfaces *all, uint64_t section,
						const struct ipring_interface *own,
						uint32_t link_type, struct host host)
{
	struct shared_interface key = { .iface = *own,
					.link_type = link_type,
					.host = key_of_host(all, host) };
	struct shared_interface *first = find_or_add(all, &key);

	if (!first)
		return NULL;
	if (first->section != section)
		first->times_described = 0;
	first->section = section;
	key.ordinal = first->times_described++;
	return find_or_add(all, &key);
}

void shared_interfaces_free(struct shared_interfaces *all)
{
	tdestroy(all->tree, free_interface);
	free(all->by_slot);
}
