// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "group.h"

struct key group_of(struct key key, enum grouping grouping)
{
	struct key group = { .interface = key.interface };

	if (grouping == BY_CONVERSATION)
		return key;
	if (grouping == BY_INTERFACE)
		return group;
	if (key.parts & KEY_OTHER)
		return key;
	if (grouping == BY_HOST) {
		group.remote = key.remote;
		group.parts = key.parts & (KEY_REMOTE | KEY_IPV6 | KEY_MAC);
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

int groups_init(struct table *groups, const struct tally *tally, enum grouping grouping)
{
	if (grouping == BY_CONVERSATION)
		return 0;
	return table_init(groups, tally->table.capacity + INTERFACES_MAX);
}

void sum_groups(struct table *groups, const struct tally *tally, enum grouping grouping)
{
	table_keep(groups, 0);
	for_each_active (row, tally)
		conversation_add(table_row(groups, group_of(row->key, grouping)), row);
}
