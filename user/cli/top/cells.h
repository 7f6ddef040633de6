/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The words that name a row, which the screen shows and the search looks in. */
#include "flows/flow_text.h"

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

struct text name_of(const struct ipring_flow_interface *interface);
void whole_names(const struct ipring_flow_record *record, struct text *cells);

/* Whether each of the search's words is part of some cell, in either case. */
bool names_match(void *search, const struct ipring_flow_record *record);
