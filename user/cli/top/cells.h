/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The words that name a row, which the screen shows and the search looks in. */
#include "escape.h"
#include "flows/flow_table.h"
#include "format/append.h"

struct text {
	char text[ESCAPED_SIZE(INTERFACE_NAME_SIZE) + PUT_SLACK];
};

enum {
	IFACE_CELL,
	LOCAL_CELL,
	REMOTE_CELL,
	PROTO_CELL,
	TUNNEL_CELL,
	COMM_CELL,
	PID_CELL,
	CONTAINER_CELL,
	SERVER_CELL,
	NAME_CELLS
};

struct text name_of(const struct interface *interface);
/* owner is the key's owner and site its server name, or NULL. */
void whole_names(const struct interface *interface, const struct owner_entry *entry,
		 const char *server_name, const struct key *key, struct text *cells);

/* Whether each of the search's words is part of some cell, in either case. */
bool names_match(const struct interface *interface, const struct owner_entry *entry,
		 const char *server_name, const struct key *key, const char *search);
