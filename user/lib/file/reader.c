// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "reader.h"

#include <net/if_arp.h>
#include <stdlib.h>

/* An interface of several files has one annotation, which is the first that any of them has. */
static void share_annotation(struct reader *reader, struct file_interface *interface)
{
	const struct ipring_annotation *own = interface->iface.annotation;
	struct ipring_interface *shared = &interface->shared->iface;

	if (!shared->annotation)
		shared->annotation = own;
	else if (own && own != shared->annotation)
		annotations_leave_out(reader);
}

struct file_interface *reader_add_interface(struct reader *reader, uint32_t link_type,
					    const char *name, size_t name_len,
					    const struct interface_origin *origin)
{
	bool ethernet = link_type == LINKTYPE_ETHERNET;
	uint32_t slot = reader->interface_count;
	struct file_interface *interface;

	if (slot == reader->interface_capacity) {
		interface = reallocarray(reader->interfaces, 2UL * slot + 4, sizeof(*interface));
		if (!interface)
			return NULL;
		reader->interfaces = interface;
		reader->interface_capacity = 2 * slot + 4;
	}
	interface = &reader->interfaces[slot];
	*interface = (struct file_interface){
		.iface = { .name = strndup(name, name_len),
			   .serial = ++reader->last_serial,
			   .slot = slot,
			   .type = ethernet ? ARPHRD_ETHER : ARPHRD_NONE,
			   .ethernet = ethernet,
			   .annotation = origin ? origin->annotation : NULL },
		.link_type = link_type,
	};
	if (!interface->iface.name)
		return NULL;
	reader->interface_count++;
	if (!reader->shared)
		return interface;
	if (!slot)
		reader->section = ++reader->shared->sections;
	interface->shared =
		shared_interfaces_meet(reader->shared, reader->section, &interface->iface,
				       link_type, origin ? origin->host : reader->host);
	if (!interface->shared)
		return NULL;
	share_annotation(reader, interface);
	return interface;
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
