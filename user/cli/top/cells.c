// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "cells.h"

#include "flows/record_printer.h"
#include "flows/tunnel_ids.h"

/* As much of an id as "docker ps" shows. */
#define CONTAINER_LEN 12

struct text name_of(const struct interface *interface)
{
	struct text out;

	*escape(out.text, interface->name, strlen(interface->name), ESCAPE_COLUMN) = '\0';
	return out;
}

static void set_text(struct text *cell, const char *text, size_t len_max)
{
	*escape(cell->text, text, strnlen(text, len_max), ESCAPE_QUOTED) = '\0';
}

static void name_owner(const struct owner_entry *entry, struct text *cells)
{
	for (int cell = COMM_CELL; cell <= CONTAINER_CELL; cell++)
		stpcpy(cells[cell].text, "-");
	if (!entry)
		return;
	if (entry->kind == OWNER_PROCESS)
		set_text(&cells[COMM_CELL], entry->owner.comm, INTERFACE_NAME_SIZE);
	if (entry->owner.pid)
		*put_u32(cells[PID_CELL].text, entry->owner.pid) = '\0';
	if (entry->owner.container)
		set_text(&cells[CONTAINER_CELL], entry->owner.container, CONTAINER_LEN);
}

void whole_names(const struct interface *interface, const struct owner_entry *entry,
		 const char *server_name, const struct key *key, struct text *cells)
{
	cells[IFACE_CELL] = name_of(interface);
	*put_local_end(cells[LOCAL_CELL].text, key) = '\0';
	*put_remote_end(cells[REMOTE_CELL].text, key) = '\0';
	*put_key_protocol(cells[PROTO_CELL].text, key) = '\0';
	*put_key_tunnel(cells[TUNNEL_CELL].text, key) = '\0';
	name_owner(entry, cells);
	/* The end of a long name says the most. */
	server_name = server_name ?: "-";
	if (strlen(server_name) > INTERFACE_NAME_SIZE)
		server_name += strlen(server_name) - INTERFACE_NAME_SIZE;
	set_text(&cells[SERVER_CELL], server_name, INTERFACE_NAME_SIZE);
	if (!key_has_interface(key))
		stpcpy(cells[IFACE_CELL].text, "-");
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

bool names_match(const struct interface *interface, const struct owner_entry *entry,
		 const char *server_name, const struct key *key, const char *search)
{
	struct text cells[NAME_CELLS];

	whole_names(interface, entry, server_name, key, cells);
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
