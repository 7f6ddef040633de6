// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "export.h"

#include <netinet/in.h>
#include <sys/param.h>

#include "tcp_counts.h"

/* No interface's name has a space. */
#define REST_NAME "all others"

static uint16_t find_position(struct totals *totals, const char *name)
{
	uint16_t vacant = TOTALS_NAMES_MAX;

	for (uint16_t position = 0; position < TOTALS_NAMES_MAX; position++) {
		if (!strcmp(totals->all[position].name, name))
			return position;
		if (!*totals->all[position].name)
			vacant = MIN(vacant, position);
	}
	/* A file may name an interface anything. */
	if (!strcmp(name, REST_NAME))
		vacant = TOTALS_NAMES_MAX;
	stpcpy(totals->all[vacant].name, vacant < TOTALS_NAMES_MAX ? name : REST_NAME);
	return vacant;
}

static void add_interface(struct totals *totals, const struct ipring_flow_interface *interface,
			  uint16_t *position, uint64_t now)
{
	const char *given = *interface->name ? interface->name : "-";
	char name[ESCAPED_SIZE(INTERFACE_NAME_SIZE)];
	struct total *total;

	*escape(name, given, strlen(given), ESCAPE_MESSAGE) = '\0';
	if (strcmp(totals->all[*position].name, name) != 0)
		*position = find_position(totals, name);
	total = &totals->all[*position];
	total->seen_ns = now;
	total->dropped += interface->dropped;
	total->qdisc_dropped += interface->qdisc_dropped;
}

static enum protocol_class class_of(const struct ipring_flow_key *key)
{
	switch (key->proto) {
	case IPPROTO_TCP:
		return CLASS_TCP;
	case IPPROTO_UDP:
		return CLASS_UDP;
	case IPPROTO_ICMP:
	case IPPROTO_ICMPV6:
		return CLASS_ICMP;
	default:
		return CLASS_OTHER;
	}
}

/* The flow table has one string for each reason. */
static void add_kernel_drops(struct total *total, const struct ipring_drop_count *count)
{
	for (; count->reason; count++) {
		struct ipring_drop_count *sum = total->kernel_drops;

		while (sum->reason && sum->reason != count->reason)
			sum++;
		sum->reason = count->reason;
		sum->packets += count->packets;
	}
}

int totals_add(struct totals *totals, struct ipring_flows *flows)
{
	int count = select_records(flows, &(struct ipring_flow_query){ 0 });
	const struct ipring_flow_interface *interface;
	uint64_t now = monotonic_ns();

	for (uint32_t i = 0; (interface = ipring_flows_interface(flows, i)); i++)
		if (interface->in_use)
			add_interface(totals, interface, &totals->position_of[i], now);
	for (int i = 0; i < count; i++) {
		const struct ipring_flow_record *row = ipring_flows_record(flows, i);
		struct ipring_amount *amounts =
			total_of(totals, &row->key)->amounts[class_of(&row->key)];

		if (row->tcp)
			tcp_counts_add(&total_of(totals, &row->key)->tcp, row->tcp);
		for (int dir = IN; dir <= OUT; dir++) {
			amounts[dir].packets += row->amounts[dir].packets;
			amounts[dir].bytes += row->amounts[dir].bytes;
		}
		if (row->kernel_drops)
			add_kernel_drops(total_of(totals, &row->key), row->kernel_drops);
	}
	for (struct total *total = totals->all; total < totals->all + TOTALS_NAMES_MAX; total++)
		if (*total->name && now - total->seen_ns > SERIES_KEPT_NS)
			*total = (struct total){ 0 };
	return MIN(count, 0);
}
