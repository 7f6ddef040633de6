// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* A group keeps its total through hours of made-up processes that come and go. */
#include <netinet/in.h>
#include <stdio.h>

#include "flows/flows.h"
#include "unit.h"

#define PROCESSES  30000
#define PACKET_LEN 100
#define BACKUP_LEN 60000
#define ASK(...)                                                                                   \
	(&(struct ipring_flow_query){ sizeof(struct ipring_flow_query),                            \
				      .flags = IPRING_QUERY_SNAPSHOT, .order = IPRING_ORDER_TOTAL, \
				      __VA_ARGS__ })

static struct ipring_options capture;
static struct ipring_flows *flows;

static int take_snapshot(void *ctx, struct ipring_flows *table,
			 const struct ipring_interval *interval)
{
	return ipring_flows_snapshot(table);
}

static int begin(void **state)
{
	const struct ipring_flows_options options = { .size = sizeof(options),
						      .on_interval = take_snapshot,
						      .interval_ns = 10 * NS_PER_SEC,
						      .flags = IPRING_FLOWS_TOTALS |
							       IPRING_FLOWS_TCP,
						      .memory = *(size_t *)*state };

	capture = (struct ipring_options){ .size = sizeof(capture),
					   .file = "made up",
					   .flags = IPRING_OWNERS | IPRING_NAMES };
	return ipring_flows_open(&options, &capture, &flows, NULL);
}

static int clean_up(void **state)
{
	ipring_flows_close(flows);
	return 0;
}

/* A reset, which crosses two interfaces. Five processes start each second. */
static void run_process(uint32_t pid, const char *comm, uint32_t len)
{
	static const struct ipring_interface interfaces[] = {
		{ .name = "vlan", .index = 3, .serial = 1, .slot = 0 },
		{ .name = "uplink", .index = 2, .serial = 2, .slot = 1 },
	};
	static const uint8_t src[] = { 10, 0, 0, 1 }, dst[] = { 192, 0, 2, 1 };
	const struct ipring_owner owner = {
		.serial = pid, .comm = comm, .cgroup = "/cron.service", .pid = pid, .uid = 7
	};

	for (size_t i = 0; i < ARRAY_SIZE(interfaces); i++)
		capture.on_packet(capture.ctx,
				  &(struct ipring_packet){ .time_ns = (1000 + pid / 5) * NS_PER_SEC,
							   .iface = &interfaces[i],
							   .direction = IPRING_OUT,
							   .family = AF_INET,
							   .has = IPRING_HAS_IP | IPRING_HAS_PORTS |
								  IPRING_HAS_TCP,
							   .proto = IPPROTO_TCP,
							   .src = src,
							   .dst = dst,
							   .sport = pid,
							   .tcp.flags = IPRING_TCP_RST,
							   .len = len,
							   .segments = 1,
							   .from_owner = true,
							   .connection = pid,
							   .owner = &owner });
}

static void every_group_adds_up(void)
{
	const uint64_t sent = BACKUP_LEN + (uint64_t)PROCESSES * PACKET_LEN;

	for (int group = 0; group <= IPRING_GROUP_ENDS; group++) {
		struct ipring_flow_query *query = ASK(.group = group);
		int count = ipring_flows_select(flows, query);
		uint64_t bytes = 0, resets = 0, copies = group == IPRING_GROUP_INTERFACE ? 2 : 1;

		for (int i = 0; i < count; i++) {
			bytes += ipring_flows_record(flows, i)->total_bytes[OUT];
			resets += ipring_flows_record(flows, i)->tcp->resets;
		}
		assert_int_equal(bytes, copies * sent);
		assert_int_equal(query->total_bytes[OUT], bytes);
		assert_int_equal(resets, copies * (PROCESSES + 1));
	}
	assert_int_equal(ipring_flows_interface(flows, 1)->total_bytes[OUT], sent);
	assert_false(owner_table_is_crowded(&flows->table.owners));
}

static void the_backup_keeps_its_pid(void)
{
	struct ipring_flow_record program;

	ipring_flows_select(flows, ASK(.group = IPRING_GROUP_PROGRAM));
	program = *ipring_flows_record(flows, 1);
	assert_string_equal(program.owner->comm, "backup");
	assert_int_equal(ipring_flows_select(flows, ASK(.group = IPRING_GROUP_PROCESS,
							.within_group = program.group,
							.within = program.key)),
			 1);
	assert_int_equal(ipring_flows_record(flows, 0)->owner->pid, 1);
	assert_int_equal(ipring_flows_record(flows, 0)->total_bytes[OUT], BACKUP_LEN);
}

static void a_program_of_many_processes_keeps_all_of_its_total(void **state)
{
	run_process(1, "backup", BACKUP_LEN);
	for (uint32_t pid = 2; pid < PROCESSES + 2; pid++)
		run_process(pid, "curl", PACKET_LEN);
	assert_int_equal(ipring_flows_finish(flows), 0);
	every_group_adds_up();
	assert_int_equal(ipring_flows_select(flows, ASK(.group = IPRING_GROUP_USER)), 1);
	assert_int_equal(ipring_flows_select(flows, ASK(.group = IPRING_GROUP_CGROUP)), 1);
	assert_int_equal(ipring_flows_select(flows, ASK(.group = IPRING_GROUP_PROGRAM)), 2);
	assert_int_equal(ipring_flows_record(flows, 0)->total_bytes[OUT], PROCESSES * PACKET_LEN);
	the_backup_keeps_its_pid();
}

static void the_smallest_of_too_many_programs_join_other(void **state)
{
	char comm[16];

	run_process(1, "backup", BACKUP_LEN);
	for (uint32_t pid = 2; pid < PROCESSES + 2; pid++) {
		snprintf(comm, sizeof(comm), "job-%u", pid);
		run_process(pid, comm, PACKET_LEN);
	}
	assert_int_equal(ipring_flows_finish(flows), 0);
	every_group_adds_up();
	assert_in_range(ipring_flows_select(flows, ASK(.group = IPRING_GROUP_PROGRAM)), 100,
			ENDED_ROWS_MAX + 500);
	assert_true(flow_is_other(ipring_flows_record(flows, 0)));
	assert_null(ipring_flows_record(flows, 0)->iface);
	the_backup_keeps_its_pid();
}

#define TEST(name, memory) cmocka_unit_test_prestate_setup_teardown(name, begin, clean_up, memory)

int main(void)
{
	size_t ample = SIZE_MAX, scarce = 16 << 20;
	const struct CMUnitTest tests[] = {
		TEST(a_program_of_many_processes_keeps_all_of_its_total, &ample),
		TEST(a_program_of_many_processes_keeps_all_of_its_total, &scarce),
		TEST(the_smallest_of_too_many_programs_join_other, &ample),
		TEST(the_smallest_of_too_many_programs_join_other, &scarce),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
