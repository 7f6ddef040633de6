// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "group.h"

static uint32_t owner_group_of(const struct owner_entry *process, enum grouping grouping)
{
	if (grouping == BY_CONTAINER)
		return process->container;
	return grouping == BY_PROGRAM ? process->program : process->number;
}

struct key group_of(struct key key, enum grouping grouping, const struct owner_table *owners)
{
	struct key group = { .interface = key.interface };

	if (grouping == BY_CONVERSATION)
		return key;
	if (grouping == BY_INTERFACE)
		return group;
	if (key.parts & KEY_OTHER)
		return key;
	if (groups_by_owner(grouping) && key.owner)
		return (struct key){ .owner = owner_group_of(owner_entry_of(owners, &key),
							     grouping) };
	if (groups_by_owner(grouping))
		return group;
	if (grouping == BY_ENDS) {
		key_drop_owner(&key);
		return key;
	}
	if (grouping == BY_HOST) {
		group.remote = key.remote;
		group.parts = key.parts & (KEY_REMOTE | KEY_IPV6 | KEY_MAC);
		key_drop_owner(&key);
		group.ownership = key.ownership;
		return group;
	}
	if (key.parts & KEY_ETHERTYPE) {
		group.ethertype = key.ethertype;
		group.parts = KEY_ETHERTYPE;
		return group;
	}
	/* The service is at the lower port: a client's own is picked from the high ones. */
	group.proto = key.proto;
	if (key.local_port <= key.remote_port) {
		group.local_port = key.local_port;
		group.parts |= key.parts & KEY_LOCAL_PORT;
	} else {
		group.remote_port = key.remote_port;
		group.parts |= KEY_REMOTE_PORT;
	}
	return group;
}

const char *owner_word(const struct owner_entry *entry)
{
	if (!entry)
		return "unknown";
	if (entry->kind != OWNER_CONTAINER)
		return "process";
	return entry->owner.container ? "container" : "host";
}
