// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Selects, groups and sorts the flow table's rows, and makes records of them. */
#include <stdlib.h>

#include "flow_fields.h"
#include "flows.h"
#include "splits.h"

/* Longer than an interval, so that a conversation of bursts does not come and go. */
#define IDLE_NS (5 * (int64_t)NS_PER_SEC)
/* More than most screens show. Sorting all rows would be most of an interval's work. */
#define FIRST_ROWS 64

#define SNAPSHOT_FLAGS (IPRING_QUERY_SNAPSHOT | IPRING_QUERY_HIDE_IDLE)
#define EXPORT_FLAGS   (IPRING_QUERY_SPLIT | IPRING_QUERY_NO_COPIES)

/* Groups */

static struct key port_group_of(const struct key *key)
{
	struct key group = { .interface = key->interface };

	if (key->parts & IPRING_KEY_ETHERTYPE) {
		group.ethertype = key->ethertype;
		group.parts = IPRING_KEY_ETHERTYPE;
		return group;
	}
	/* The service is at the lower port: a client's own is picked from the high ones. */
	group.proto = key->proto;
	if (key->local_port <= key->remote_port) {
		group.local_port = key->local_port;
		group.parts = key->parts & IPRING_KEY_LOCAL_PORT;
	} else {
		group.remote_port = key->remote_port;
		group.parts = IPRING_KEY_REMOTE_PORT;
	}
	return group;
}

/* The key, less the parts that the group does not tell apart. */
static always_inline struct key group_of(const struct owner_table *owners, struct key key,
					 enum ipring_group group)
{
	if (group == IPRING_GROUP_INTERFACE)
		return (struct key){ .interface = key.interface };
	if (key.owner && groups_by_owner(group))
		return (struct key){ .owner = owner_entry_of(owners, &key)->groups[group] };
	if (key.parts & IPRING_KEY_OTHER)
		return key.owner ? key_of_ended(0) : key;
	if (groups_by_owner(group))
		return (struct key){ .interface = key.interface };
	if (group == IPRING_GROUP_PORT)
		return port_group_of(&key);
	key_drop_owner(&key);
	if (group == IPRING_GROUP_ENDS)
		return key;
	return (struct key){ .remote = key.remote,
			     .interface = key.interface,
			     .parts = key.parts &
				      (IPRING_KEY_REMOTE | IPRING_KEY_IPV6 | IPRING_KEY_MAC),
			     .ownership = key.ownership };
}

static struct row_names names_of(const struct ipring_flows *flows, const struct conversation *row)
{
	return name_table_find(flows->names, &flows->table, &row->key, row->began_ns);
}

/* A name is too long for a key, so its hash stands for it. A row without one goes by its host. */
static always_inline struct key group_of_row(const struct ipring_flows *flows,
					     const struct conversation *row,
					     enum ipring_group group)
{
	const struct row_names names =
		group == IPRING_GROUP_NAME ? names_of(flows, row) : (struct row_names){ 0 };
	const char *name = names.server ?: names.dns;

	if (!name)
		return group_of(&flows->table.owners, row->key, group);
	return (struct key){ .local.words = { hash_fnv(flows->table.hash.seeds[0], name,
						       strlen(name)),
					      strlen(name) },
			     .interface = row->key.interface };
}

static void name_group(struct ipring_flows *flows, const struct conversation *group,
		       const struct conversation *row)
{
	struct row_selection *selection = &flows->selection;
	struct group_name *name = &selection->group_names[group - selection->groups.rows];
	const struct row_names names = names_of(flows, row);

	selection->group_name_count = selection->groups.count;
	if (!name->text && (names.server || names.dns))
		name->text = strdup(names.server ?: names.dns);
	name->is_server_name |= !!names.server;
	name->is_dns_name |= !names.server;
}

static void forget_group_names(struct row_selection *selection)
{
	for (uint32_t i = 0; i < selection->group_name_count; i++) {
		free(selection->group_names[i].text);
		selection->group_names[i] = (struct group_name){ 0 };
	}
	selection->group_name_count = 0;
}

/* Records */

static void set_names(struct ipring_flows *flows, const struct conversation *row,
		      enum ipring_group group)
{
	struct row_selection *selection = &flows->selection;
	struct row_names names = names_of(flows, row);

	if (group == IPRING_GROUP_NAME) {
		const struct group_name *name =
			&selection->group_names[row - selection->groups.rows];

		names.server = name->is_server_name ? name->text : NULL;
		names.dns = name->is_dns_name ? name->text : NULL;
	}
	selection->record.server_name = names.server;
	selection->record.dns_name = names.dns;
}

static bool from_snapshot(const struct ipring_flows *flows)
{
	return flows->selection.query.flags & IPRING_QUERY_SNAPSHOT;
}

/* The counts of a conversation, or of a group, of the selection. NULL without IPRING_FLOWS_TCP. */
static always_inline const struct ipring_tcp_counts *
tcp_of(const struct ipring_flows *flows, const struct conversation *row, enum ipring_group group)
{
	if (!flows->follows_tcp)
		return NULL;
	if (group != IPRING_GROUP_CONVERSATION)
		return flow_hash_tcp(&flows->selection.groups, row);
	if (from_snapshot(flows))
		return &flows->snapshot.tcp[row - flows->snapshot.rows];
	return flow_table_tcp(&flows->table, row);
}

/* Where the selection's conversations, or its groups, have their drops. Needs IPRING_DROPS. */
static const struct drop_table *drops_of(const struct ipring_flows *flows, enum ipring_group group)
{
	if (group != IPRING_GROUP_CONVERSATION)
		return &flows->drops->groups;
	return from_snapshot(flows) ? &flows->drops->snapshot : &flows->drops->rows;
}

static always_inline void set_counts(struct ipring_flow_record *record,
				     const struct conversation *row)
{
	memcpy(record->amounts, row->recent, sizeof(record->amounts));
	memcpy(record->tcp_flags, row->tcp_flags, sizeof(record->tcp_flags));
	record->total_bytes[IN] = total_bytes(row, IN);
	record->total_bytes[OUT] = total_bytes(row, OUT);
	record->began_ns = row->began_ns;
	record->first_ns = row->first_ns;
	record->last_ns = row->last_ns;
}

static always_inline struct ipring_flow_record *
make_record(struct ipring_flows *flows, const struct conversation *row, enum ipring_group group)
{
	struct ipring_flow_record *record = &flows->selection.record;
	const struct key *key = &row->key;

	memcpy(&record->key, key, sizeof(*key));
	set_counts(record, row);
	record->group = group;
	record->iface = from_snapshot(flows) ? &flows->snapshot.interfaces[key->interface] :
					       &flows->table.interfaces[key->interface].info;
	record->owner = NULL;
	memset(&record->tunnel, 0, sizeof(record->tunnel));
	if (key->ownership) {
		struct key_tunnel tunnel = key_tunnel(key);

		if (key->owner)
			record->owner = &owner_entry_of(&flows->table.owners, key)->owner;
		if (!key_has_interface(key))
			record->iface = NULL;
		record->tunnel.id = tunnel.id;
		record->tunnel.type = tunnel.type;
		record->tunnel.has_id = tunnel.has_id;
	}
	if (flows->follows_tcp)
		record->tcp = may_be_tcp(key) ? tcp_of(flows, row, group) : NULL;
	if (flows->drops)
		record->kernel_drops = kernel_drops_of(flows->drops, drops_of(flows, group), key);
	if (flows->names)
		set_names(flows, row, group);
	return record;
}

/* With IPRING_QUERY_SPLIT the splits come first, and then what is left of each row. */
static __attribute__((noinline)) const struct ipring_flow_record *
make_export_record(struct ipring_flows *flows, uint32_t number)
{
	const struct row_selection *selection = &flows->selection;
	const struct flow_table *table = &flows->table;
	uint32_t split_count = selection->count - table->active_count;
	struct split_key split = { .row = number - split_count };
	struct ipring_flow_record *record;

	if (number < split_count)
		split = split_key_of(&table->splits.rows[number]);
	record = make_record(flows, table->active[split.row], IPRING_GROUP_CONVERSATION);
	if (number < split_count) {
		set_counts(record, &table->splits.rows[number]);
		record->kernel_drops = NULL;
	}
	for (int dir = IN; dir <= OUT && number >= split_count && split_count; dir++) {
		record->amounts[dir].packets -= selection->in_splits[split.row][dir].packets;
		record->amounts[dir].bytes -= selection->in_splits[split.row][dir].bytes;
	}
	for (int dir = IN; dir <= OUT && selection->query.flags & IPRING_QUERY_NO_COPIES; dir++)
		if (is_copy(&flows->copy_finder, table->active[split.row], dir))
			record->amounts[dir] = (struct ipring_amount){ 0 };
	if (selection->query.flags & IPRING_QUERY_SPLIT) {
		memcpy(record->vlan, split.vlan, sizeof(split.vlan));
		record->tos = split.tos;
		record->icmp_type_code = split.icmp_type_code;
		record->is_icmp = split.is_icmp;
		record->tunnel.id = split.tunnel_id;
		record->tunnel.has_id = split.tunnel_type;
	}
	return record;
}

/* Ranking */

static uint64_t tcp_weight(const struct ipring_tcp_counts *counts, enum ipring_order order)
{
	const uint64_t weights[] = {
		[IPRING_ORDER_RETRANSMITS] = counts->retransmits[IN] + counts->retransmits[OUT],
		[IPRING_ORDER_RESETS] = counts->resets,
		[IPRING_ORDER_ZERO_WINDOWS] = counts->zero_windows,
		[IPRING_ORDER_UNANSWERED] = counts->unanswered,
		[IPRING_ORDER_HANDSHAKE] = mean_us(counts->handshakes_ns, counts->handshakes),
		[IPRING_ORDER_RTT] = mean_us(counts->round_trips_ns, counts->round_trips),
		[IPRING_ORDER_RESPONSE] = mean_us(counts->responses_ns, counts->responses),
		[IPRING_ORDER_RESPONSE_MAX] = mean_us(counts->response_max_ns, 1),
	};

	return weights[order];
}

static always_inline void add_to_ranking(struct ipring_flows *flows, const struct conversation *row)
{
	struct row_selection *selection = &flows->selection;
	struct ipring_flow_query *query = &selection->query;
	uint64_t total = total_bytes(row, IN) + total_bytes(row, OUT);
	const uint64_t weights[] = {
		[IPRING_ORDER_BYTES] = row->recent[IN].bytes + row->recent[OUT].bytes,
		[IPRING_ORDER_IN_BYTES] = row->recent[IN].bytes,
		[IPRING_ORDER_OUT_BYTES] = row->recent[OUT].bytes,
		[IPRING_ORDER_TOTAL] = total,
	};

	for (int dir = IN; dir <= OUT; dir++) {
		query->amounts[dir].packets += row->recent[dir].packets;
		query->amounts[dir].bytes += row->recent[dir].bytes;
		query->total_bytes[dir] += total_bytes(row, dir);
	}
	if (flows->drops)
		kernel_drops_select(flows->drops, drops_of(flows, query->group), &row->key);
	if (!row->active && selection->record.interval->end_ns - row->last_ns >= IDLE_NS) {
		query->idle++;
		if (query->flags & IPRING_QUERY_HIDE_IDLE)
			return;
	}
	selection->ranking[selection->count++] =
		(struct ranked){ query->order > IPRING_ORDER_TOTAL ?
					 tcp_weight(tcp_of(flows, row, query->group),
						    query->order) :
					 weights[query->order],
				 total, row };
}

static int heavier_first(const void *left, const void *right)
{
	const struct ranked *a = left, *b = right;

	if (a->weight != b->weight)
		return a->weight > b->weight ? -1 : 1;
	if (a->total != b->total)
		return a->total > b->total ? -1 : 1;
	return (a->row > b->row) - (a->row < b->row);
}

/* Puts the ranking in its order, at least up to this number. */
static void sort_up_to(struct row_selection *selection, uint32_t number)
{
	uint32_t count = number < FIRST_ROWS ? MIN(selection->count, FIRST_ROWS) : selection->count;
	struct ranked *first = selection->ranking, *last = first + count - 1;

	qsort(first, count, sizeof(*first), heavier_first);
	for (struct ranked *next = last + 1; next < first + selection->count; next++) {
		struct ranked rising = *next, *to = last;

		if (heavier_first(&rising, last) > 0)
			continue;
		*next = *last;
		for (; to > first && heavier_first(&rising, to - 1) < 0; to--)
			*to = to[-1];
		*to = rising;
	}
	selection->sorted_count = count;
}

const struct ipring_flow_record *ipring_flows_record(struct ipring_flows *flows, uint32_t number)
{
	struct row_selection *selection = &flows->selection;
	const struct conversation *row;

	if (number >= selection->count)
		return NULL;
	if (selection->query.flags & EXPORT_FLAGS)
		return make_export_record(flows, number);
	if (selection->is_active_list) {
		row = flows->table.active[number];
	} else {
		if (selection->query.order && number >= selection->sorted_count)
			sort_up_to(selection, number);
		row = selection->ranking[number].row;
		selection->record.weight = selection->ranking[number].weight;
	}
	return make_record(flows, row, selection->query.group);
}

/* Selecting */

static void add_drops_to_group(struct ipring_flows *flows, const struct conversation *row)
{
	drop_table_merge(&flows->drops->groups,
			 group_of_row(flows, row, flows->selection.query.group),
			 drops_of(flows, IPRING_GROUP_CONVERSATION), &row->key);
}

/* A group has the totals of its idle conversations too, and is idle once they all are. */
static void add_to_group(struct ipring_flows *flows, const struct conversation *row,
			 const struct ipring_tcp_counts *tcp)
{
	struct flow_hash *groups = &flows->selection.groups;
	struct conversation *group =
		flow_hash_row(groups, group_of_row(flows, row, flows->selection.query.group));

	if (flows->selection.query.group == IPRING_GROUP_NAME)
		name_group(flows, group, row);
	conversation_add(group, row);
	group->last_ns = MAX(group->last_ns, row->last_ns);
	if (flows->drops)
		add_drops_to_group(flows, row);
	if (tcp)
		tcp_counts_add(flow_hash_tcp(groups, group), tcp);
}

static always_inline void add_conversation(struct ipring_flows *flows,
					   const struct conversation *row)
{
	if (flows->selection.query.group == IPRING_GROUP_CONVERSATION)
		add_to_ranking(flows, row);
	else
		add_to_group(flows, row, tcp_of(flows, row, IPRING_GROUP_CONVERSATION));
}

/* In a group of owners, the dedup table's rows stand for all that have an owner. */
static void select_from_interval(struct ipring_flows *flows)
{
	const struct dedup_table *dedup = &flows->dedup;
	bool by_owner = groups_by_owner(flows->selection.query.group);

	for (uint32_t i = 0; by_owner && i < dedup->active_count; i++) {
		struct conversation row = dedup_row(dedup, dedup->active[i]);
		struct ipring_tcp_counts tcp;

		if (flows->follows_tcp)
			tcp = dedup_tcp(dedup, &flows->table, dedup->active[i]);
		add_to_group(flows, &row, flows->follows_tcp ? &tcp : NULL);
	}
	for_each_active (row, &flows->table) {
		if (!by_owner || !row->key.owner)
			add_conversation(flows, row);
		else if (flows->drops) /* a packet is dropped only once, so these need no dedup */
			add_drops_to_group(flows, row);
	}
}

static __attribute__((noinline)) bool is_wanted(struct ipring_flows *flows,
						const struct conversation *row)
{
	const struct ipring_flow_query *query = &flows->selection.query;

	if (query->within_group) {
		struct key group = group_of_row(flows, row, query->within_group);

		if (memcmp(&group, &query->within, sizeof(group)) != 0)
			return false;
	}
	return !query->matches ||
	       query->matches(query->ctx, make_record(flows, row, IPRING_GROUP_CONVERSATION));
}

/* An interface has all that crossed it. Elsewhere the dedup table counts owners' bytes once. */
static void select_from_snapshot(struct ipring_flows *flows)
{
	const struct ipring_flow_query *query = &flows->selection.query;
	const struct snapshot *snapshot = &flows->snapshot;
	bool by_interface = query->group == IPRING_GROUP_INTERFACE ||
			    query->within_group == IPRING_GROUP_INTERFACE;
	bool wants_all = !query->within_group && !query->matches;
	uint32_t end = by_interface ? snapshot->table_end : snapshot->count;

	for (uint32_t i = by_interface ? 0 : snapshot->table_start; i < end; i++) {
		const struct conversation *row = &snapshot->rows[i];

		if ((by_interface || !row->key.owner || row->key.turned) &&
		    (wants_all || is_wanted(flows, row)))
			add_conversation(flows, row);
	}
}

static int select_for_export(struct ipring_flows *flows)
{
	struct row_selection *selection = &flows->selection;
	const struct flow_table *table = &flows->table;
	uint32_t split_count =
		selection->query.flags & IPRING_QUERY_SPLIT ? table->splits.count : 0;
	int err = 0;

	free(selection->in_splits);
	selection->in_splits = NULL;
	if (split_count) {
		selection->in_splits = calloc(table->active_count, sizeof(*selection->in_splits));
		if (!selection->in_splits)
			return -ENOMEM;
	}
	for (uint32_t i = 0; i < split_count; i++) {
		const struct conversation *split = &table->splits.rows[i];
		struct ipring_amount *sum = selection->in_splits[split_key_of(split).row];

		for (int dir = IN; dir <= OUT; dir++) {
			sum[dir].packets += split->recent[dir].packets;
			sum[dir].bytes += split->recent[dir].bytes;
		}
	}
	if (selection->query.flags & IPRING_QUERY_NO_COPIES)
		err = copy_finder_take(&flows->copy_finder, table);
	/* Mostly there is nothing to split or to leave out, and the rows are the records. */
	selection->is_active_list = true;
	if (!split_count && !flows->copy_finder.copies)
		selection->query.flags = 0;
	selection->count = err ? 0 : split_count + table->active_count;
	return err ?: (int)selection->count;
}

static int prepare_ranking(struct ipring_flows *flows)
{
	struct row_selection *selection = &flows->selection;
	struct flow_hash *groups = &selection->groups;
	int err;

	selection->ranking =
		selection->ranking ?: calloc(rows_max(flows), sizeof(*selection->ranking));
	if (!selection->ranking)
		return -ENOMEM;
	if (flows->drops) {
		drop_table_clear(&flows->drops->groups);
		memset(flows->drops->selected, 0, sizeof(flows->drops->selected));
	}
	if (selection->query.group == IPRING_GROUP_CONVERSATION)
		return 0;
	forget_group_names(selection);
	if (selection->query.group == IPRING_GROUP_NAME && !selection->group_names) {
		selection->group_names = calloc(rows_max(flows), sizeof(*selection->group_names));
		if (!selection->group_names)
			return -ENOMEM;
	}
	if (groups->capacity) {
		flow_hash_keep(groups, 0);
		return 0;
	}
	err = flow_hash_init(groups, rows_max(flows));
	if (!err && flows->follows_tcp)
		err = flow_hash_init_tcp(groups);
	if (err) {
		flow_hash_free(groups);
		*groups = (struct flow_hash){ 0 };
	}
	return err;
}

static bool is_valid(const struct ipring_flows *flows, const struct ipring_flow_query *query)
{
	if (query->size < sizeof(*query) || query->flags & ~(SNAPSHOT_FLAGS | EXPORT_FLAGS) ||
	    MAX(query->group, query->within_group) > IPRING_GROUP_ENDS ||
	    query->order > (flows->follows_tcp ? IPRING_ORDER_RESPONSE_MAX : IPRING_ORDER_TOTAL) ||
	    (!flows->names &&
	     (query->group == IPRING_GROUP_NAME || query->within_group == IPRING_GROUP_NAME)) ||
	    (groups_by_owner(query->group) && !has_dedup_table(flows)))
		return false;
	if (query->flags & IPRING_QUERY_SNAPSHOT)
		return !(query->flags & EXPORT_FLAGS);
	if (query->within_group || query->matches)
		return false;
	if ((query->group || query->order) && !flows->options.group &&
	    !(flows->options.flags & (IPRING_FLOWS_TOTALS | IPRING_FLOWS_RANKING)))
		return false;
	return !(query->flags & EXPORT_FLAGS) ||
	       (flows->options.flags & IPRING_FLOWS_EXPORT && !query->group && !query->order);
}

int ipring_flows_select(struct ipring_flows *flows, struct ipring_flow_query *query)
{
	struct ipring_flow_query usual = { .size = sizeof(usual), .group = flows->options.group };
	struct row_selection *selection = &flows->selection;
	int err;

	query = query ?: &usual;
	selection->count = selection->sorted_count = 0;
	if (!is_valid(flows, query))
		return -EINVAL;
	query->idle = 0;
	query->kernel_drops = NULL;
	memset(query->amounts, 0, sizeof(query->amounts));
	memset(query->total_bytes, 0, sizeof(query->total_bytes));
	selection->query = *query;
	selection->record = (struct ipring_flow_record){
		.interval = from_snapshot(flows) ? &flows->snapshot.interval : &flows->interval
	};
	if (query->flags & EXPORT_FLAGS)
		return select_for_export(flows);
	selection->is_active_list = !query->group && !query->order && !from_snapshot(flows);
	if (selection->is_active_list)
		return (int)(selection->count = flows->table.active_count);
	err = prepare_ranking(flows);
	if (err)
		return err;
	if (from_snapshot(flows))
		select_from_snapshot(flows);
	else
		select_from_interval(flows);
	for (uint32_t i = 0; query->group && i < selection->groups.count; i++)
		add_to_ranking(flows, &selection->groups.rows[i]);
	if (flows->drops)
		selection->query.kernel_drops = kernel_drops_selected(flows->drops);
	*query = selection->query;
	return (int)selection->count;
}

const struct ipring_flow_interface *ipring_flows_interface(const struct ipring_flows *flows,
							   uint32_t number)
{
	return number < flows->table.interface_count ? &flows->table.interfaces[number].info : NULL;
}

void free_queries(struct ipring_flows *flows)
{
	snapshot_free(&flows->snapshot);
	forget_group_names(&flows->selection);
	free(flows->selection.group_names);
	free(flows->selection.ranking);
	free(flows->selection.in_splits);
	flow_hash_free(&flows->selection.groups);
}
