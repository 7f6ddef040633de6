/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * Every field of a flow record, once, for the command's text and JSON and for Python. A row is
 * FIELD(kind, name, whether the record has it, value), where r is the record. The kinds' values:
 *
 *   NUMBER    an unsigned integer           TIME     nanoseconds since 1970, shown as RFC 3339
 *   TEXT      a string                      SECONDS  nanoseconds, shown with three decimals
 *   ADDRESS   bytes, of the key's family    MAC      six bytes
 *   FLAGS     enum ipring_tcp_flags         PROTO    the key: "other", an EtherType or a protocol
 *   TUNNEL    the record, for its tunnel    DROPS    a list of struct ipring_drop_count
 */
#include <ipring.h>

enum owner_key {
	BY_PID = 1 << 0,
	BY_COMM = 1 << 1,
	BY_UID = 1 << 2,
	BY_CGROUP = 1 << 3,
	BY_CONTAINER = 1 << 4, /* with its hostname */
	BY_ALL_KEYS = (1 << 5) - 1,
};

/* clang-format off */
/*
 * The groups that a user can name, in the order of enum ipring_group. A row is GROUP(constant, name,
 * the owner's keys that it goes by, what Enter opens on the screen).
 */
#define FLOW_GROUPS(GROUP) \
	GROUP(CONVERSATION, "conversation", 0, CONVERSATION) \
	GROUP(HOST, "host", 0, CONVERSATION) \
	GROUP(PORT, "port", 0, CONVERSATION) \
	GROUP(INTERFACE, "interface", 0, CONVERSATION) \
	GROUP(PROCESS, "process", BY_ALL_KEYS, CONVERSATION) \
	GROUP(CONTAINER, "container", BY_CONTAINER, CONVERSATION) \
	GROUP(PROGRAM, "program", BY_COMM | BY_CONTAINER, PROCESS) \
	GROUP(CGROUP, "cgroup", BY_CGROUP | BY_CONTAINER, PROCESS) \
	GROUP(USER, "user", BY_UID, PROCESS) \
	GROUP(NAME, "name", 0, CONVERSATION)

#define FLOW_GROUP_CHOICE(constant, name, keys, opens) "|" name
#define FLOW_GROUP_ROW(constant, name, keys, opens) \
	[IPRING_GROUP_##constant] = { name, keys, IPRING_GROUP_##opens },
/* As "conversation|host|...". */
#define FLOW_GROUP_CHOICES (&FLOW_GROUPS(FLOW_GROUP_CHOICE)[1])
/* clang-format on */

#define NAMED_GROUPS IPRING_GROUP_ENDS

struct group_spec {
	const char *name;
	unsigned int owner_keys;
	enum ipring_group opens;
};

static inline const struct group_spec *group_spec(enum ipring_group group)
{
	static const struct group_spec specs[NAMED_GROUPS + 1] = { FLOW_GROUPS(FLOW_GROUP_ROW) };

	return &specs[group];
}

static inline bool groups_by_owner(enum ipring_group group)
{
	return group < NAMED_GROUPS && group_spec(group)->owner_keys;
}

static inline bool flow_is_other(const struct ipring_flow_record *r)
{
	return r->key.parts & IPRING_KEY_OTHER;
}

static inline bool flow_has_proto(const struct ipring_flow_record *r)
{
	return r->group == IPRING_GROUP_CONVERSATION || r->group == IPRING_GROUP_ENDS ||
	       r->group == IPRING_GROUP_PORT || flow_is_other(r);
}

/*
 * Why a group of owners lacks the key that would name it: "other", "unknown", "host", or "several"
 * if the users of a socket differ in that key. NULL if it has the key.
 */
static inline const char *flow_unnamed_owner(const struct ipring_flow_record *r)
{
	const unsigned int keys = group_spec(r->group)->owner_keys;

	if (!r->owner)
		return flow_is_other(r) ? "other" : "unknown";
	if (keys == BY_CONTAINER && !r->owner->container)
		return "host";
	if (keys == BY_CONTAINER)
		return *r->owner->container ? NULL : "several";
	if (keys & BY_COMM)
		return r->owner->pid || *r->owner->comm ? NULL : "several";
	return *r->owner->cgroup || r->owner->uid != IPRING_NO_UID ? NULL : "several";
}

/* An interface's losses go with its "other" record, or with its own. */
static inline bool flow_has_losses(const struct ipring_flow_record *r)
{
	return (flow_is_other(r) || r->group == IPRING_GROUP_INTERFACE) && r->iface;
}

static inline uint64_t mean_us(uint64_t sum_ns, uint64_t count)
{
	return count ? (sum_ns / count + 500) / 1000 : 0;
}

#define FLOW_HAS_IP(r, end)  (((r)->key.parts & ((end) | IPRING_KEY_MAC)) == (end))
#define FLOW_HAS_MAC(r, end) ((r)->key.parts & (end) && (r)->key.parts & IPRING_KEY_MAC)
#define FLOW_HELD_BACK(r)    (flow_has_losses(r) && (r)->iface->held_back)

/* clang-format off */
/* The same for all of an interface's records in one interval. */
#define FLOW_PREFIX(FIELD, r) \
	FIELD(TIME, time, true, (r)->interval->end_ns) \
	FIELD(SECONDS, seconds, true, (r)->interval->length_ns) \
	FIELD(TEXT, iface, (r)->iface && *(r)->iface->name, (r)->iface->name)

/* A text line has these in columns, without names. */
#define FLOW_COLUMNS(FIELD, r) \
	FIELD(PROTO, proto, flow_has_proto(r), &(r)->key) \
	FIELD(NUMBER, ethertype, (r)->key.parts & IPRING_KEY_ETHERTYPE && (r)->key.ethertype, (r)->key.ethertype) \
	FIELD(ADDRESS, local, FLOW_HAS_IP(r, IPRING_KEY_LOCAL), (r)->key.local) \
	FIELD(MAC, local_mac, FLOW_HAS_MAC(r, IPRING_KEY_LOCAL), (r)->key.local) \
	FIELD(ADDRESS, remote, FLOW_HAS_IP(r, IPRING_KEY_REMOTE), (r)->key.remote) \
	FIELD(MAC, remote_mac, FLOW_HAS_MAC(r, IPRING_KEY_REMOTE), (r)->key.remote) \
	FIELD(NUMBER, local_port, (r)->key.parts & IPRING_KEY_LOCAL_PORT, (r)->key.local_port) \
	FIELD(NUMBER, remote_port, (r)->key.parts & IPRING_KEY_REMOTE_PORT, (r)->key.remote_port) \
	FIELD(NUMBER, in_packets, true, (r)->amounts[IPRING_FLOW_IN].packets) \
	FIELD(NUMBER, in_bytes, true, (r)->amounts[IPRING_FLOW_IN].bytes) \
	FIELD(NUMBER, out_packets, true, (r)->amounts[IPRING_FLOW_OUT].packets) \
	FIELD(NUMBER, out_bytes, true, (r)->amounts[IPRING_FLOW_OUT].bytes)

/* A text line has these as name=value. */
#define FLOW_DETAILS(FIELD, r) \
	FIELD(TIME, began, !flow_is_other(r) && ((r)->amounts[0].packets || (r)->amounts[1].packets), (r)->began_ns) \
	FIELD(FLAGS, in_tcp_flags, (r)->tcp_flags[IPRING_FLOW_IN], (r)->tcp_flags[IPRING_FLOW_IN]) \
	FIELD(FLAGS, out_tcp_flags, (r)->tcp_flags[IPRING_FLOW_OUT], (r)->tcp_flags[IPRING_FLOW_OUT]) \
	FIELD(TUNNEL, tunnel, (r)->tunnel.type, r) \
	FIELD(NUMBER, pid, (r)->owner && (r)->owner->pid, (r)->owner->pid) \
	FIELD(TEXT, comm, (r)->owner && *(r)->owner->comm, (r)->owner->comm) \
	FIELD(NUMBER, uid, (r)->owner && (r)->owner->uid != IPRING_NO_UID, (r)->owner->uid) \
	FIELD(TEXT, cgroup, (r)->owner && *(r)->owner->cgroup, (r)->owner->cgroup) \
	FIELD(TEXT, owner, groups_by_owner((r)->group) && !flow_is_other(r) && flow_unnamed_owner(r), flow_unnamed_owner(r)) \
	FIELD(TEXT, container, (r)->owner && (r)->owner->container && *(r)->owner->container, (r)->owner->container) \
	FIELD(TEXT, hostname, (r)->owner && (r)->owner->hostname, (r)->owner->hostname) \
	FIELD(TEXT, server_name, (r)->server_name, (r)->server_name) \
	FIELD(TEXT, dns_name, (r)->dns_name, (r)->dns_name) \
	FIELD(NUMBER, in_retransmits, (r)->tcp, (r)->tcp->retransmits[IPRING_FLOW_IN]) \
	FIELD(NUMBER, out_retransmits, (r)->tcp, (r)->tcp->retransmits[IPRING_FLOW_OUT]) \
	FIELD(NUMBER, resets, (r)->tcp, (r)->tcp->resets) \
	FIELD(NUMBER, zero_windows, (r)->tcp, (r)->tcp->zero_windows) \
	FIELD(NUMBER, handshake_us, (r)->tcp && (r)->tcp->handshakes, mean_us((r)->tcp->handshakes_ns, (r)->tcp->handshakes)) \
	FIELD(NUMBER, unanswered, (r)->tcp, (r)->tcp->unanswered) \
	FIELD(NUMBER, rtt_us, (r)->tcp && (r)->tcp->round_trips, mean_us((r)->tcp->round_trips_ns, (r)->tcp->round_trips)) \
	FIELD(NUMBER, response_us, (r)->tcp && (r)->tcp->responses, mean_us((r)->tcp->responses_ns, (r)->tcp->responses)) \
	FIELD(NUMBER, response_max_us, (r)->tcp && (r)->tcp->responses, mean_us((r)->tcp->response_max_ns, 1)) \
	FIELD(DROPS, kernel_drops, (r)->kernel_drops, (r)->kernel_drops) \
	FIELD(NUMBER, dropped, flow_has_losses(r) && (r)->iface->dropped, (r)->iface->dropped) \
	FIELD(NUMBER, qdisc_dropped, flow_has_losses(r) && (r)->iface->qdisc_dropped, (r)->iface->qdisc_dropped) \
	FIELD(NUMBER, offered_packets, FLOW_HELD_BACK(r) && (r)->iface->has_offered, (r)->iface->offered.packets) \
	FIELD(NUMBER, offered_bytes, FLOW_HELD_BACK(r) && (r)->iface->has_offered, (r)->iface->offered.bytes) \
	FIELD(NUMBER, sent_packets, FLOW_HELD_BACK(r), (r)->iface->sent.packets) \
	FIELD(NUMBER, sent_bytes, FLOW_HELD_BACK(r), (r)->iface->sent.bytes) \
	FIELD(SECONDS, sent_seconds, FLOW_HELD_BACK(r), (r)->iface->sent_ns)

#define FLOW_FIELDS(FIELD, r) FLOW_PREFIX(FIELD, r) FLOW_COLUMNS(FIELD, r) FLOW_DETAILS(FIELD, r)
/* clang-format on */
