/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The server name of each TCP connection, in bounded memory. The longest unused gives way. */
#include "key.h"

struct name_table;
struct flow_table;

/* NULL if memory is short. */
struct name_table *name_table_new(size_t memory);
/* Accepts NULL. */
void name_table_free(struct name_table *names);

/* packet is the innermost one, and name the server_name of the outer one, or NULL. */
void name_table_take(struct name_table *names, struct flow_table *table,
		     const struct ipring_packet *packet, const char *name);

/* The name for a row of any interface and owner, or NULL. */
const char *name_table_find(struct name_table *names, const struct key *key);
