/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Counts packets by conversation and interface, an interval at a time. */
#include <net/if.h>

#include "flow_hash.h"
#include "owner_table.h"
#include "qdiscs.h"

/* After this long without a packet, a conversation has ended. */
#define IDLE_MAX_NS    (60 * (int64_t)NS_PER_SEC)
#define INTERFACES_MAX (UINT16_MAX + 1)

struct interface {
	struct ipring_flow_interface info;
	bool gone;
	bool counts_esp;	   /* so what IPsec decrypts has been counted already */
	struct conversation other; /* what has no row, or no longer has one */
	struct ipring_tcp_counts other_tcp;
	/* Apart from those: forgotten rows that the dedup table has counted for their owners. */
	struct conversation owned;
	struct ipring_tcp_counts owned_tcp;

	/* As last read. */
	uint64_t dropped_so_far, qdisc_read_ns;
	struct qdisc qdisc;
};

/* What a packet, or a run of packets in one direction, adds to its row. */
struct addition {
	struct ipring_amount amount;
	int64_t time_ns, until_ns;
	int dir;
	uint8_t tcp_flags;
};

#define QUEUE_LEN 32

struct flow_table {
	struct flow_hash hash;
	struct conversation **active; /* this interval's rows, "other" ones too, as they came */
	uint32_t active_count;
	uint32_t forget_at;	      /* idle rows are looked for once the table has this many */
	bool all_active;	      /* the table is full, and has no idle row to give up */
	bool keeps_tcp;		      /* TCP's counts run on from one interval to the next */
	bool overflowed;	      /* a conversation has ever found no row */
	bool any_gone;		      /* among the interfaces */
	struct interface *interfaces; /* INTERFACES_MAX of them */
	uint32_t interface_count;
	uint32_t first_unused; /* no interface before it is */
	struct slot {
		uint64_t serial;
		uint16_t interface;
	} *slots;		   /* by the library's slot, modulo INTERFACES_MAX */
	struct owner_table owners; /* all zeros unless rows have owners */
	/* The dedup table's, in the order of the rows, or NULL. With it, each connection has its
	 * own row. */
	struct ipring_amount (*high_waters)[2];
	uint64_t *connections; /* likewise, for the rows whose key has a tunnel in its place */
	/* Likewise: this interval's loopback traffic again, as the other end's owner sees it. */
	struct flow_hash peers;
	struct flow_hash splits; /* see splits.h; all zeros unless someone needs them */
	uint32_t wire_tunnel_id; /* for flow_table_count_inner(), whose packet has its row's id */
	uint32_t queued;
	struct queued {
		struct key key;
		struct addition addition;
		uint64_t hash;
	} queue[QUEUE_LEN];
};

static inline bool flow_table_has_owners(const struct flow_table *table)
{
	return table->owners.entries;
}

/* The counts of one of the flow table's own rows, if it has any. */
static inline struct ipring_tcp_counts *flow_table_tcp(const struct flow_table *table,
						       const struct conversation *row)
{
	if (row->key.parts & IPRING_KEY_OTHER)
		return &table->interfaces[row->key.interface].other_tcp;
	return flow_hash_tcp(&table->hash, row);
}

#define for_each_active(row, table)                                       \
	for (struct conversation *const *next_ = (table)->active, *(row); \
	     next_ < (table)->active + (table)->active_count && ((row) = *next_); next_++)

/* owner_memory is 0 if rows have no owners. flow_table_free() is due even if this fails. */
int flow_table_init(struct flow_table *table, uint32_t capacity, size_t owner_memory);
void flow_table_free(struct flow_table *table);

/* An ipring_handler. */
void flow_table_packet(void *table, const struct ipring_packet *packet);
/*
 * The same for a plain IP packet that lacks a direction, without the cost of a copy. Returns false,
 * and counts nothing, for any other packet.
 */
bool flow_table_try_directed(struct flow_table *table, const struct ipring_packet *packet,
			     enum ipring_direction direction);
/* For options.on_sum, beside that handler. */
void flow_table_sum(void *table, const struct ipring_sum *sum);
/* Instead of those two, if the flow table has owners. */
void flow_table_owned_packet(void *table, const struct ipring_packet *packet);
void flow_table_owned_sum(void *table, const struct ipring_sum *sum);
struct interface *flow_table_interface(struct flow_table *table,
				       const struct ipring_interface *iface);
/* For counts that belong to no interface that is known. */
struct interface *flow_table_nameless_interface(struct flow_table *table);

/* As flow_table_packet(). Returns the row that an IP packet counted in, or NULL. The next call may
 * move it. */
const struct conversation *flow_table_count(struct flow_table *table,
					    const struct ipring_packet *packet);
/* The same in the row of inner, from innermost_packet(), but with the whole packet's size. */
const struct conversation *flow_table_count_inner(struct flow_table *table,
						  const struct ipring_packet *packet,
						  const struct ipring_packet *inner);
/*
 * Lists the row of a packet that is no traffic, and returns its key. inner is the packet itself
 * unless it is a tunnel's.
 */
struct key flow_table_list(struct flow_table *table, const struct ipring_packet *packet,
			   const struct ipring_packet *inner);
/* Lists the key's row in this interval, even with no packet; or "other", if there is no room. */
const struct conversation *flow_table_touch(struct flow_table *table, struct key key,
					    int64_t time_ns);

/* Lists the interface's "other" row in this interval, even if it has no packet. */
void flow_table_activate_other(struct flow_table *table, struct interface *interface,
			       int64_t time_ns);

/* The handlers may hold a few additions back. Call this before reading the rows. */
void flow_table_flush(struct flow_table *table);

/* Begins the next interval. It takes time only for the rows that were active. */
void flow_table_advance(struct flow_table *table, int64_t now_ns);

/* Sums ended conversations into "other". The flow table does so itself as it grows. */
void flow_table_forget_idle(struct flow_table *table, int64_t now_ns);
/* The same for all that are not active. */
void flow_table_evict_idle(struct flow_table *table, int64_t now_ns);
