// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* The flow table's public calls, on made-up packets: order, groups, snapshots and refusals. */
#include <errno.h>
#include <ipring.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

#include "macros.h"
#include "unit.h"

#define HOSTS	   10
#define FLOWS	   1000
#define QUERY(...) (&(struct ipring_flow_query){ sizeof(struct ipring_flow_query), __VA_ARGS__ })

static struct ipring_options capture;
static struct ipring_flows *flows;
static uint64_t bytes_to[HOSTS];

static int take_snapshot(void *ctx, struct ipring_flows *table,
			 const struct ipring_interval *interval)
{
	return ipring_flows_snapshot(table);
}

static const struct ipring_flows_options options = { .size = sizeof(options),
						     .on_interval = take_snapshot,
						     .flags = IPRING_FLOWS_TOTALS };

static void send_packet(uint16_t flow, uint32_t len, uint64_t second)
{
	static const struct ipring_interface iface = { .name = "eth0", .serial = 1, .index = 2 };
	const uint8_t src[] = { 10, 0, 0, 1 }, dst[] = { 192, 0, 2, flow % HOSTS };

	bytes_to[flow % HOSTS] += len;
	capture.on_packet(capture.ctx,
			  &(struct ipring_packet){ .time_ns = second * NS_PER_SEC,
						   .iface = &iface,
						   .direction = IPRING_OUT,
						   .family = AF_INET,
						   .has = IPRING_HAS_IP | IPRING_HAS_PORTS,
						   .proto = IPPROTO_UDP,
						   .src = src,
						   .dst = dst,
						   .sport = flow,
						   .len = len,
						   .segments = 1 });
}

/* All but the first flow have been idle for ten seconds at the end. */
static int begin(void **state)
{
	unsigned int seed = 1;

	capture = (struct ipring_options){ .size = sizeof(capture), .file = "made up" };
	assert_int_equal(ipring_flows_open(&options, &capture, &flows, NULL), 0);
	for (int flow = 0; flow < FLOWS; flow++)
		send_packet(flow, 28 + rand_r(&seed) % 1400, 100);
	send_packet(0, 28, 110);
	return ipring_flows_finish(flows);
}

static int clean_up(void **state)
{
	ipring_flows_close(flows);
	return 0;
}

static void records_come_largest_first_and_each_once(void **state)
{
	uint64_t before = UINT64_MAX;
	bool seen[FLOWS] = { false };

	assert_int_equal(ipring_flows_select(flows, QUERY(.order = IPRING_ORDER_TOTAL,
							  .flags = IPRING_QUERY_SNAPSHOT)),
			 FLOWS);
	for (int i = 0; i < FLOWS; i++) {
		const struct ipring_flow_record *record = ipring_flows_record(flows, i);

		assert_in_range(record->total_bytes[IPRING_FLOW_OUT], 28, before);
		before = record->total_bytes[IPRING_FLOW_OUT];
		assert_false(seen[record->key.local_port]);
		seen[record->key.local_port] = true;
	}
	assert_null(ipring_flows_record(flows, FLOWS));
}

static void a_group_has_the_totals_of_its_idle_conversations(void **state)
{
	struct ipring_flow_query *query =
		QUERY(.group = IPRING_GROUP_HOST,
		      .flags = IPRING_QUERY_SNAPSHOT | IPRING_QUERY_HIDE_IDLE);
	struct ipring_flow_record host;

	assert_int_equal(ipring_flows_select(flows, query), 1);
	assert_int_equal(query->idle, HOSTS - 1);
	host = *ipring_flows_record(flows, 0);
	assert_int_equal(host.total_bytes[IPRING_FLOW_OUT], bytes_to[0]);
	assert_int_equal(host.amounts[IPRING_FLOW_OUT].bytes, 28);
	query = QUERY(.flags = IPRING_QUERY_SNAPSHOT, .within_group = host.group,
		      .within = host.key);
	assert_int_equal(ipring_flows_select(flows, query), FLOWS / HOSTS);
}

static void what_the_table_was_not_made_for_is_refused(void **state)
{
	struct ipring_flows_options small = options;
	struct ipring_options untouched = { .size = sizeof(untouched), .file = "made up" };
	struct ipring_flows *none;
	struct ipring_error error;

	assert_int_equal(ipring_flows_select(flows, QUERY(.group = IPRING_GROUP_PROCESS)), -EINVAL);
	assert_int_equal(ipring_flows_select(flows, QUERY(.order = IPRING_ORDER_RESETS)), -EINVAL);
	assert_int_equal(ipring_flows_select(flows, QUERY(.flags = IPRING_QUERY_SPLIT)), -EINVAL);
	assert_null(ipring_flows_record(flows, 0));
	small.memory = 1000;
	assert_int_equal(ipring_flows_open(&small, &untouched, &none, &error), -EINVAL);
	assert_non_null(strstr(error.message, "memory"));
	assert_true(!none && !untouched.on_packet && !untouched.flags);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(records_come_largest_first_and_each_once),
		cmocka_unit_test(a_group_has_the_totals_of_its_idle_conversations),
		cmocka_unit_test(what_the_table_was_not_made_for_is_refused),
	};

	return cmocka_run_group_tests(tests, begin, clean_up);
}
