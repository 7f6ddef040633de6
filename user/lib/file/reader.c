// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "file.h"

#include <net/if_arp.h>
#include <stdlib.h>

#include "array.h"

struct file_interface *reader_add_interface(struct reader *reader, uint32_t link_type,
					    const char *name, size_t name_len, struct host host)
{
	bool ethernet = link_type == LINKTYPE_ETHERNET;
	uint32_t slot = reader->interface_count;
	struct file_interface *interface;

	if (!array_reserve(reader->interfaces, reader->interface_capacity, slot + 1))
		return NULL;
	interface = &reader->interfaces[slot];
	*interface = (struct file_interface){
		.iface = { .name = strndup(name, name_len),
			   .serial = new_serial(),
			   .slot = slot,
			   .type = ethernet ? ARPHRD_ETHER : ARPHRD_NONE,
			   .ethernet = ethernet },
		.link_type = link_type,
	};
	if (!interface->iface.name)
		return NULL;
	reader->interface_count++;
	if (!reader->shared)
		return interface;
	if (!slot)
		reader->section = ++reader->shared->sections;
	interface->shared = shared_interfaces_meet(reader->shared, reader->section,
						   &interface->iface, link_type, host);
	return interface->shared ? interface : NULL;
}

void reader_forget_named_interfaces(struct reader *reader)
{
	for (; reader->named_count; reader->named_count--)
		free((char *)reader->interfaces[--reader->interface_count].iface.name);
}

void reader_forget_interfaces(struct reader *reader)
{
	reader->named_count = 0;
	while (reader->interface_count)
		free((char *)reader->interfaces[--reader->interface_count].iface.name);
}
