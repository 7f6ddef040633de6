// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "top.h"

#include <stdio.h>
#include <sys/param.h>

#define GAP		  ".."
#define GAP_LEN		  ((int)sizeof(GAP) - 1)
#define COMM_LEN_MIN	  9
#define CONTAINER_LEN_MIN 12
#define SERVER_LEN_MIN	  16
#define OWNER_CELLS	  (1 << COMM_CELL | 1 << PID_CELL | 1 << CONTAINER_CELL)

const struct text name_headings[] = { { "IFACE" },  { "LOCAL" },     { "REMOTE" }, { "PROTO" },
				      { "TUNNEL" }, { "PROCESS" },   { "PID" },	   { "UID" },
				      { "CGROUP" }, { "CONTAINER" }, { "SERVER" } };

static const unsigned int shown_by[NAMED_GROUPS] = {
	[IPRING_GROUP_CONVERSATION] = 1 << LOCAL_CELL | 1 << REMOTE_CELL | 1 << PROTO_CELL,
	[IPRING_GROUP_HOST] = 1 << REMOTE_CELL,
	[IPRING_GROUP_PORT] = 1 << LOCAL_CELL | 1 << REMOTE_CELL | 1 << PROTO_CELL,
	[IPRING_GROUP_INTERFACE] = 1 << IFACE_CELL,
	[IPRING_GROUP_PROCESS] = OWNER_CELLS,
	[IPRING_GROUP_CONTAINER] = 1 << CONTAINER_CELL,
	[IPRING_GROUP_PROGRAM] = 1 << COMM_CELL | 1 << CONTAINER_CELL,
	[IPRING_GROUP_CGROUP] = 1 << CGROUP_CELL | 1 << CONTAINER_CELL,
	[IPRING_GROUP_USER] = 1 << UID_CELL,
	[IPRING_GROUP_NAME] = 1 << REMOTE_CELL | 1 << SERVER_CELL,
};

static unsigned int shown_cells(const struct view *view, enum ipring_group group)
{
	return shown_by[group] | (view->interface_count > 1) << IFACE_CELL;
}

static void names_of(const struct ipring_flow_record *record, struct text *cells)
{
	whole_names(record, cells);
	if (record->group == IPRING_GROUP_USER)
		name_user(record, &cells[UID_CELL]);
	/* The group's first cell says why it has no name. */
	if (groups_by_owner(record->group) && flow_unnamed_owner(record))
		sprintf(cells[__builtin_ctz(shown_by[record->group])].text, "(%s)",
			flow_unnamed_owner(record));
}

char *put_group_name(char *to, const struct view *view, const struct ipring_flow_record *record)
{
	const char *start = to;
	unsigned int shown = shown_cells(view, record->group) | 1 << TUNNEL_CELL;
	struct text cells[NAME_CELLS];

	names_of(record, cells);
	for (int cell = 0; cell < NAME_CELLS; cell++)
		if (shown & 1 << cell && strcmp(cells[cell].text, "-") != 0)
			to += sprintf(to, "%s%s", to == start ? "" : " ", cells[cell].text);
	return to;
}

/* How short a cell may be made. The remote end says more than the local one, so it keeps more. */
static int least_len(const struct ipring_flow_key *key, int cell, int len)
{
	if (key->parts & IPRING_KEY_IPV6 && cell == LOCAL_CELL)
		return MIN(len, (int)strlen("[" GAP "7348]:50312"));
	if (key->parts & IPRING_KEY_IPV6 && cell == REMOTE_CELL)
		return MIN(len, (int)strlen("[2001:db8" GAP "7348]:50312"));
	if (cell == SERVER_CELL || cell == CGROUP_CELL)
		return MIN(len, SERVER_LEN_MIN);
	if (cell == CONTAINER_CELL)
		return MIN(len, CONTAINER_LEN_MIN);
	return cell == COMM_CELL ? MIN(len, COMM_LEN_MIN) : len;
}

/* Leaves out the column if the others need its room. Returns the new sum of the widths. */
static int give_way(int *widths, int cell, int sum, int room)
{
	if (sum > room) {
		sum -= widths[cell];
		widths[cell] = 0;
	}
	return sum;
}

int measure_names(const struct view *view, int first, int count, int room, bool is_tcp, int *widths)
{
	static const int lengthened[] = { SERVER_CELL, CGROUP_CELL, CONTAINER_CELL, COMM_CELL,
					  REMOTE_CELL, LOCAL_CELL,  IFACE_CELL };
	unsigned int shown = shown_cells(view, view->group);
	int whole[NAME_CELLS], sum = 0, excess;
	struct text cells[NAME_CELLS];

	if (view->has_names && view->group == IPRING_GROUP_CONVERSATION)
		shown |= 1 << SERVER_CELL;
	for (int cell = 0; cell < NAME_CELLS; cell++)
		whole[cell] = widths[cell] = (int)strlen(name_headings[cell].text);
	for (int row = 0; row < count; row++) {
		const struct ipring_flow_record *record = view_row(first + row);

		if (record->owner && view->group == IPRING_GROUP_CONVERSATION)
			shown |= record->owner->container || record->owner->hostname ?
					 OWNER_CELLS :
					 OWNER_CELLS & ~(1 << CONTAINER_CELL);
		if (record->tunnel.type)
			shown |= 1 << TUNNEL_CELL;
		names_of(record, cells);
		for (int cell = 0; cell < NAME_CELLS; cell++) {
			int len = (int)strlen(cells[cell].text);

			whole[cell] = MAX(whole[cell], len);
			widths[cell] = MAX(widths[cell], least_len(&record->key, cell, len));
		}
	}
	for (int cell = 0; cell < NAME_CELLS; cell++) {
		widths[cell] = shown & 1 << cell ? widths[cell] + 1 : 0;
		sum += widths[cell];
	}
	if (is_tcp)
		sum = give_way(widths, PROTO_CELL, sum, room);
	/* The process's name and the two ends say the most. */
	if (widths[COMM_CELL]) {
		sum = give_way(widths, IFACE_CELL, sum, room);
		sum = give_way(widths, PROTO_CELL, sum, room);
		sum = give_way(widths, PID_CELL, sum, room);
		sum = give_way(widths, CONTAINER_CELL, sum, room);
	}
	/* The numbers matter most: shorten the interface's name, then leave out columns. */
	excess = MAX(MIN(sum - room, widths[IFACE_CELL] - 3), 0);
	widths[IFACE_CELL] -= excess;
	sum -= excess;
	sum = give_way(widths, LOCAL_CELL, sum, room);
	sum = give_way(widths, PROTO_CELL, sum, room);
	sum = give_way(widths, TUNNEL_CELL, sum, room);
	if (widths[REMOTE_CELL])
		sum = give_way(widths, COMM_CELL, sum, room);
	sum = give_way(widths, SERVER_CELL, sum, room);
	for (size_t i = 0; i < ARRAY_SIZE(lengthened) && sum < room; i++) {
		int cell = lengthened[i];
		int more = widths[cell] ? MIN(whole[cell] + 1 - widths[cell], room - sum) : 0;

		widths[cell] += more;
		sum += more;
	}
	return sum;
}

/* Leaves out whole groups before the last, since that and the port tell neighbours apart. */
static void shorten_ipv6(char *text, int width)
{
	int len = (int)strlen(text), bracket = *text == '[', head;
	int tail = (int)strcspn(text, "]");

	if (len <= width)
		return;
	while (text[tail - 1] != ':')
		tail--;
	tail = MAX(tail, len - (width - GAP_LEN - bracket));
	head = width - GAP_LEN - (len - tail);
	while (head > bracket && text[head] != ':')
		head--;
	memmove(text + head + GAP_LEN, text + tail, len - tail + 1);
	memcpy(text + head, GAP, GAP_LEN);
}

/* Cuts between characters. */
static void shorten_name(char *text, int width)
{
	int len = width - GAP_LEN;

	if ((int)strlen(text) <= width)
		return;
	while (len && (text[len] & 0xc0) == 0x80)
		len--;
	stpcpy(text + len, GAP);
}

/* Keeps the end, which has the domain or the unit. */
static void shorten_start(char *text, int width)
{
	const char *tail = text + strlen(text);

	if (tail - text <= width)
		return;
	for (tail -= width - GAP_LEN; (*tail & 0xc0) == 0x80;)
		tail++;
	memmove(mempcpy(text, GAP, GAP_LEN), tail, strlen(tail) + 1);
}

void fit_names(const struct view *view, const struct ipring_flow_record *record, const int *widths,
	       struct text *cells)
{
	names_of(record, cells);
	for (int cell = LOCAL_CELL; cell <= REMOTE_CELL; cell++)
		if (record->key.parts & IPRING_KEY_IPV6 && widths[cell])
			shorten_ipv6(cells[cell].text, widths[cell] - 1);
	/* Rows without an owner are by interface, whose column may have given way. */
	if (view->interface_count > 1 && !widths[IFACE_CELL] && record->iface && !record->owner &&
	    !view_has_groups(view))
		stpcpy(stpcpy(stpcpy(cells[COMM_CELL].text, "("), cells[IFACE_CELL].text), ")");
	if (widths[SERVER_CELL])
		shorten_start(cells[SERVER_CELL].text, widths[SERVER_CELL] - 1);
	if (widths[CGROUP_CELL])
		shorten_start(cells[CGROUP_CELL].text, widths[CGROUP_CELL] - 1);
	if (widths[COMM_CELL])
		shorten_name(cells[COMM_CELL].text, widths[COMM_CELL] - 1);
	if (widths[CONTAINER_CELL])
		shorten_name(cells[CONTAINER_CELL].text, widths[CONTAINER_CELL] - 1);
}
