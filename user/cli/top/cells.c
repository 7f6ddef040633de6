// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "cells.h"

#include "flows/feed.h"

struct text name_of(const struct interface *interface)
{
	struct text out;

	*escape(out.text, interface->name, strlen(interface->name), ESCAPE_COLUMN) = '\0';
	return out;
}

void whole_names(const struct interface *interface, const struct key *key, struct text *cells)
{
	cells[IFACE_CELL] = name_of(interface);
	*put_local_end(cells[LOCAL_CELL].text, key) = '\0';
	*put_remote_end(cells[REMOTE_CELL].text, key) = '\0';
	*put_key_protocol(cells[PROTO_CELL].text, key) = '\0';
	if (key->parts & KEY_OTHER) {
		stpcpy(cells[REMOTE_CELL].text, "other");
		stpcpy(cells[PROTO_CELL].text, "-");
	}
}

static bool has_word(const char *text, const char *word, size_t len)
{
	for (; *text; text++)
		if (!strncasecmp(text, word, len))
			return true;
	return false;
}

bool names_match(const struct interface *interface, const struct key *key, const char *search)
{
	struct text cells[NAME_CELLS];

	whole_names(interface, key, cells);
	while (*(search += strspn(search, " "))) {
		size_t len = strcspn(search, " ");
		bool found = false;

		for (int cell = 0; cell < NAME_CELLS && !found; cell++)
			found = has_word(cells[cell].text, search, len);
		if (!found)
			return false;
		search += len;
	}
	return true;
}
