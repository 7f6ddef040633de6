// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "names.h"

#include <stdio.h>
#include <sys/param.h>

#define GAP	".."
#define GAP_LEN ((int)sizeof(GAP) - 1)

const struct text name_headings[] = { { "IFACE" }, { "LOCAL" }, { "REMOTE" }, { "PROTO" } };

static const unsigned int shown_by[GROUPINGS] = {
	[BY_CONVERSATION] = 1 << LOCAL_CELL | 1 << REMOTE_CELL | 1 << PROTO_CELL,
	[BY_HOST] = 1 << REMOTE_CELL,
	[BY_PORT] = 1 << LOCAL_CELL | 1 << REMOTE_CELL | 1 << PROTO_CELL,
	[BY_INTERFACE] = 1 << IFACE_CELL,
};

static unsigned int shown_cells(const struct view *view, enum grouping grouping)
{
	return shown_by[grouping] | (view->interface_count > 1) << IFACE_CELL;
}

static void names_of(const struct view *view, const struct key *key, struct text *cells)
{
	whole_names(&view->interfaces[key->interface].interface, key, cells);
}

char *put_group_name(char *to, const struct view *view, const struct key *key,
		     enum grouping grouping)
{
	const char *start = to;
	struct text cells[NAME_CELLS];

	names_of(view, key, cells);
	for (int cell = 0; cell < NAME_CELLS; cell++)
		if (shown_cells(view, grouping) & 1 << cell && strcmp(cells[cell].text, "-") != 0)
			to += sprintf(to, "%s%s", to == start ? "" : " ", cells[cell].text);
	return to;
}

/* How short a cell may be made. The remote end says more than the local one, so it keeps more. */
static int least_len(const struct key *key, int cell, int len)
{
	if (key->parts & KEY_IPV6 && cell == LOCAL_CELL)
		return MIN(len, (int)strlen("[" GAP "7348]:50312"));
	if (key->parts & KEY_IPV6 && cell == REMOTE_CELL)
		return MIN(len, (int)strlen("[2001:db8" GAP "7348]:50312"));
	return len;
}

int measure_names(const struct view *view, const struct ranked *rows, int count, int room,
		  bool is_tcp, int *widths)
{
	unsigned int shown = shown_cells(view, view->grouping);
	int whole[NAME_CELLS], sum = 0, excess;
	struct text cells[NAME_CELLS];

	for (int cell = 0; cell < NAME_CELLS; cell++)
		whole[cell] = widths[cell] = (int)strlen(name_headings[cell].text);
	for (int row = 0; row < count; row++) {
		names_of(view, &rows[row].row->key, cells);
		for (int cell = 0; cell < NAME_CELLS; cell++) {
			int len = (int)strlen(cells[cell].text);

			whole[cell] = MAX(whole[cell], len);
			widths[cell] = MAX(widths[cell], least_len(&rows[row].row->key, cell, len));
		}
	}
	for (int cell = 0; cell < NAME_CELLS; cell++) {
		widths[cell] = shown & 1 << cell ? widths[cell] + 1 : 0;
		sum += widths[cell];
	}
	if (is_tcp && sum > room) {
		sum -= widths[PROTO_CELL];
		widths[PROTO_CELL] = 0;
	}
	/* The numbers matter most: shorten the interface's name, then leave out columns. */
	excess = MAX(MIN(sum - room, widths[IFACE_CELL] - 3), 0);
	widths[IFACE_CELL] -= excess;
	sum -= excess;
	for (int cell = LOCAL_CELL; cell <= PROTO_CELL && sum > room; cell += 2) {
		sum -= widths[cell];
		widths[cell] = 0;
	}
	/* What is left lengthens the remote address, then the local one and the interface. */
	for (int cell = REMOTE_CELL; cell >= IFACE_CELL && sum < room; cell--) {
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

void fit_names(const struct view *view, const struct key *key, const int *widths,
	       struct text *cells)
{
	names_of(view, key, cells);
	for (int cell = LOCAL_CELL; cell <= REMOTE_CELL; cell++)
		if (key->parts & KEY_IPV6 && widths[cell])
			shorten_ipv6(cells[cell].text, widths[cell] - 1);
}
