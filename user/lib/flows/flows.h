/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * What ipring_flows_open() makes. flow_handlers.c takes each packet to the flow table,
 * interval_timer.c ends the intervals, and flow_query.c makes records of the table's rows.
 */
#include "copies.h"
#include "dedup_table.h"
#include "direction_guess.h"
#include "kernel_drops.h"
#include "losses.h"
#include "name_table.h"
#include "tcp_health.h"
#include "tunnel_ids.h"

/* The rows at the end of some interval, for a screen that sorts and groups them until the next. */
struct snapshot {
	struct ipring_interval interval;
	/* Those that only interfaces count, the flow table's, and those that only the rest counts.
	 */
	struct conversation *rows;
	struct ipring_tcp_counts *tcp; /* in the same order, or NULL */
	uint32_t table_start, table_end, count;
	struct ipring_flow_interface *interfaces;
};

/* The answer to the latest query. */
struct row_selection {
	struct ipring_flow_query query;
	uint32_t count;
	bool is_active_list; /* it is the flow table's list of active rows, and has no ranking */
	struct ranked {
		uint64_t weight, total;
		const struct conversation *row;
	} *ranking;
	uint32_t sorted_count; /* the rest of the ranking is lighter, but in no order */
	struct flow_hash groups;
	/* Those of IPRING_GROUP_NAME, in the order of the groups. */
	struct group_name {
		char *text; /* NULL if the group is an address */
		bool is_server_name, is_dns_name;
	} *group_names;
	uint32_t group_name_count;
	struct ipring_amount (*in_splits)[2]; /* of each active row, or NULL */
	struct ipring_flow_record record;
};

struct ipring_flows {
	struct flow_table table; /* first, so that its own handlers can take this context */
	struct ipring_flows_options options;
	bool reads_file, follows_tcp, sees_outgoing, counts_all_offered;
	uint32_t tunnel_flags;	  /* for ipring_inner(); 0 if tunnels stay closed */
	struct name_table *names; /* NULL without IPRING_NAMES */
	/* With names: takes a packet that is in no row, though its DNS may name one. */
	void (*take_left_out)(struct ipring_flows *flows, const struct ipring_packet *packet);
	struct tcp_health tcp;
	struct dedup_table dedup; /* all zeros unless there may be groups of owners */
	struct tunnel_pairs pairs;
	struct first_fragments fragments;
	struct losses losses;
	struct kernel_drops *drops; /* NULL without IPRING_DROPS */
	uint64_t listen_overflows;  /* those that intervals have told */
	bool told_of_drops;	    /* that a file has some, and that they are not counted */
	struct copy_finder copy_finder;

	struct ipring *capture;
	char *netns; /* the capture's, if the thread is not left in it; or NULL */
	void (*on_notice)(void *ctx, const char *message);
	void *notice_ctx;
	bool tells_of_overflow; /* the bound on memory has made the table smaller; until told */

	uint64_t start_ns, due_ns;	 /* by CLOCK_MONOTONIC; in a file, by the packets' times */
	uint64_t opened_ns;		 /* intervals lie whole periods from it */
	bool begun;			 /* the first interval has, and the last has not ended */
	int err;			 /* of on_interval, from within a file's handler */
	struct ipring_interval interval; /* the latest that ended */

	struct snapshot snapshot;
	struct row_selection selection;
};

static inline bool has_dedup_table(const struct ipring_flows *flows)
{
	return flows->dedup.entries;
}

static inline bool keeps_totals(const struct ipring_flows *flows)
{
	return flows->options.flags & IPRING_FLOWS_TOTALS;
}

/* The most rows that a query can meet. Only the part of an array that is used takes memory. */
static inline uint32_t rows_max(const struct ipring_flows *flows)
{
	return flows->table.hash.capacity + INTERFACES_MAX +
	       (keeps_totals(flows) ? flows->dedup.hash.capacity + ENDED_ROWS_MAX + INTERFACES_MAX :
				      0);
}

/* Ends a file's interval, if one has begun, and begins the one that has this time. */
void move_to_interval_of(struct ipring_flows *flows, uint64_t time_ns);

void snapshot_free(struct snapshot *snapshot);
void free_queries(struct ipring_flows *flows);
