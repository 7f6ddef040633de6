/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Who asked DNS for which name, by the address that it gave. The oldest answer gives way. */
#include "key.h"

struct dns_table;

/* NULL if memory is short. With sees_queries, or from the first query on, answers need one. */
struct dns_table *dns_table_new(size_t memory, bool sees_queries);
/* Accepts NULL. */
void dns_table_free(struct dns_table *table);

/* ends are the packet's, with its sender as the local end, and no owner or interface. */
void dns_table_take(struct dns_table *table, const struct ipring_packet *packet, struct key ends);

/* The name for a conversation, which has no owner in its key, or NULL. pid may be 0. */
const char *dns_table_find(const struct dns_table *table, const struct key *ends, uint32_t pid,
			   int64_t began_ns);

struct dns_losses {
	uint64_t unasked;   /* answers whose query was not seen, or not kept */
	uint64_t displaced; /* addresses that gave way while they were valid */
};

struct dns_losses dns_table_losses(const struct dns_table *table);
