/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The server name of each TCP connection, in bounded memory. The longest unused gives way. */
#include <arpa/nameser.h>

#include "dns_table.h"

struct name_table;
struct flow_table;

/* Either may be NULL. They last until the next call. */
struct row_names {
	const char *server, *dns;
};

/* NULL if memory is short. sees_queries is as for dns_table_new(). */
struct name_table *name_table_new(size_t memory, bool sees_queries);
/* Accepts NULL. */
void name_table_free(struct name_table *names);

/* packet is the innermost one, and name the server_name of the outer one, or NULL. */
void name_table_take(struct name_table *names, struct flow_table *table,
		     const struct ipring_packet *packet, const char *name);

/* For a row of any interface and owner. It keeps the name from DNS that it gets. */
struct row_names name_table_find(struct name_table *names, const struct flow_table *table,
				 const struct key *key, int64_t began_ns);

struct dns_losses name_table_dns_losses(const struct name_table *names);

static inline bool is_lookup(const struct ipring_packet *packet)
{
	return packet->has & IPRING_HAS_PORTS &&
	       (packet->sport == NS_DEFAULTPORT || packet->dport == NS_DEFAULTPORT);
}

/* The part of name_table_take() that reads DNS, for a packet that is in no row. */
void name_table_take_lookup(struct name_table *names, const struct ipring_packet *packet);
