/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* --tcp: counts, for each row of the flow table, the signs of why a connection is slow. */
#include "flow_table.h"
#include "tcp.h"

struct tcp_health {
	struct flow_table *table;
	struct tcp_connections connections;
	struct tcp_recent *recent;
	bool guesses_direction; /* the file does not tell that of the present packet */

	/* A ring of the SYNs that may still be waiting for an answer, numbered as they came. */
	struct tcp_syn *syns;
	uint32_t syn_capacity; /* a power of two, as the numbers wrap */
	uint32_t first_syn, next_syn;
	uint32_t first_young_syn; /* those before it came in the old generation's time */
};

/*
 * Gives the flow table's rows their counts. memory bounds the connections and the SYNs.
 * tcp_health_free() is due even if this fails, and accepts zeros.
 */
int tcp_health_init(struct tcp_health *health, struct flow_table *table, size_t memory);
void tcp_health_free(struct tcp_health *health);

/* Instead of flow_table_packet(). The packet must have a direction. */
void tcp_health_packet(struct tcp_health *health, const struct ipring_packet *packet);
/* The same in place of flow_table_count_inner(). */
void tcp_health_inner(struct tcp_health *health, const struct ipring_packet *packet,
		      const struct ipring_packet *inner);

/* Keeps the owners of the SYNs that wait. */
void tcp_health_keep_owners(const struct tcp_health *health, struct owner_table *owners);

/* Before an interval is handed over: counts the SYNs that have waited long enough, or all. */
void tcp_health_settle(struct tcp_health *health, int64_t now_ns, bool all);
