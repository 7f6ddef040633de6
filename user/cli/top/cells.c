// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "top.h"

#include "container_id.h"

struct text name_of(const struct ipring_flow_interface *interface)
{
	struct text out;

	*escape(out.text, interface->name, strlen(interface->name), ESCAPE_COLUMN) = '\0';
	return out;
}

static void set_text(struct text *cell, const char *text, size_t len_max)
{
	*escape(cell->text, text, strnlen(text, len_max), ESCAPE_QUOTED) = '\0';
}

static void name_owner(const struct ipring_flow_record *record, struct text *cells)
{
	const struct ipring_owner *owner = record->owner;

	for (int cell = COMM_CELL; cell <= CONTAINER_CELL; cell++)
		stpcpy(cells[cell].text, "-");
	if (!owner)
		return;
	if (flow_has_process(record) && !*owner->comm && !owner->pid)
		stpcpy(cells[COMM_CELL].text, "(several)");
	else if (flow_has_process(record) && *owner->comm)
		set_text(&cells[COMM_CELL], owner->comm, INTERFACE_NAME_SIZE);
	if (owner->pid)
		*put_u32(cells[PID_CELL].text, owner->pid) = '\0';
	if (owner->hostname)
		set_text(&cells[CONTAINER_CELL], owner->hostname, INTERFACE_NAME_SIZE);
	else if (owner->container)
		set_text(&cells[CONTAINER_CELL], owner->container,
			 short_container_len(owner->container));
}

void whole_names(const struct ipring_flow_record *record, struct text *cells)
{
	const struct ipring_flow_key *key = &record->key;
	const char *server_name = record->server_name ?: "-";

	cells[IFACE_CELL] = record->iface ? name_of(record->iface) : (struct text){ "-" };
	*put_local_end(cells[LOCAL_CELL].text, key) = '\0';
	*put_remote_end(cells[REMOTE_CELL].text, key) = '\0';
	*put_key_protocol(cells[PROTO_CELL].text, key) = '\0';
	*put_record_tunnel(cells[TUNNEL_CELL].text, record) = '\0';
	name_owner(record, cells);
	/* The end of a long name says the most. */
	if (strlen(server_name) > INTERFACE_NAME_SIZE)
		server_name += strlen(server_name) - INTERFACE_NAME_SIZE;
	set_text(&cells[SERVER_CELL], server_name, INTERFACE_NAME_SIZE);
	if (key->parts & IPRING_KEY_OTHER) {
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

bool names_match(void *ctx, const struct ipring_flow_record *record)
{
	const char *search = ctx, *container = record->owner ? record->owner->container : NULL;
	struct text cells[NAME_CELLS];

	whole_names(record, cells);
	while (*(search += strspn(search, " "))) {
		size_t len = strcspn(search, " ");
		/* Its cell may show the hostname, or only the start of the id. */
		bool found = container && !strncasecmp(container, search, len);

		for (int cell = 0; cell < NAME_CELLS && !found; cell++)
			found = has_word(cells[cell].text, search, len);
		if (!found)
			return false;
		search += len;
	}
	return true;
}
