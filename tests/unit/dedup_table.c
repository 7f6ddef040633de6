// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Groups of owners count each byte once, in orders of packets that real traffic cannot be made to
 * have. */
#include <netinet/in.h>
#include <stdlib.h>

#include "flows/flows.h"
#include "unit.h"

#define START_MS   1000000
#define PACKET_LEN 100

enum point { UPLINK, BRIDGE, VETH, SECOND_UPLINK, POINTS };

static const struct ipring_interface interfaces[POINTS] = {
	{ .name = "uplink", .index = 2, .serial = 1, .slot = UPLINK },
	{ .name = "bridge", .index = 4, .serial = 2, .slot = BRIDGE },
	{ .name = "veth", .index = 5, .serial = 3, .slot = VETH },
	{ .name = "second", .index = 3, .serial = 4, .slot = SECOND_UPLINK },
};

static struct run {
	struct ipring_options capture;
	struct ipring_flows *flows;
	struct ipring_amount owned[2], other;
	uint32_t most_groups, most_owners, most_entries;
} run;

static int add_up(void *ctx, struct ipring_flows *flows, const struct ipring_interval *interval)
{
	int count = ipring_flows_select(flows, NULL);

	for (int i = 0; i < count; i++) {
		const struct ipring_flow_record *record = ipring_flows_record(flows, i);

		for (int dir = IN; dir <= OUT; dir++) {
			struct ipring_amount *sum = record->owner ? &run.owned[dir] : &run.other;

			sum->packets += record->amounts[dir].packets;
			sum->bytes += record->amounts[dir].bytes;
		}
	}
	run.most_groups = MAX(run.most_groups, (uint32_t)count);
	run.most_owners = MAX(run.most_owners, flows->table.owners.count);
	run.most_entries = MAX(run.most_entries, flows->dedup.hash.count);
	return 0;
}

static int begin(void **state)
{
	const struct ipring_flows_options options = { .size = sizeof(options),
						      .on_interval = add_up,
						      .interval_ns =
							      *state ? *(uint64_t *)*state : 0,
						      .group = IPRING_GROUP_PROCESS,
						      .memory = SIZE_MAX };

	run = (struct run){ .capture = { .size = sizeof(run.capture), .file = "made up" } };
	return ipring_flows_open(&options, &run.capture, &run.flows, NULL);
}

static int clean_up(void **state)
{
	ipring_flows_close(run.flows);
	return 0;
}

static void finish(void)
{
	assert_int_equal(ipring_flows_finish(run.flows), 0);
}

struct observation {
	uint64_t ms;
	enum point point;
	int dir; /* the owner's */
	uint32_t pid, connection, extra_len;
};

/* A container's packet. NAT gives it another address on the uplinks. Each has a new serial. */
static void see(struct observation seen)
{
	static const uint8_t container[] = { 10, 2, 0, 2 }, host[] = { 10, 1, 0, 1 },
			     server[] = { 10, 1, 0, 2 };
	static uint64_t serial;
	bool inner = seen.point == BRIDGE || seen.point == VETH, sent = seen.dir == OUT;
	const uint8_t *own = inner ? container : host;
	struct ipring_owner owner = {
		.serial = ++serial, .comm = "curl", .cgroup = "/", .pid = seen.pid, .slot = seen.pid
	};
	struct ipring_packet packet = { .time_ns = (START_MS + seen.ms) * NS_PER_MS,
					.iface = &interfaces[seen.point],
					.direction = sent != inner ? IPRING_OUT : IPRING_IN,
					.family = AF_INET,
					.has = IPRING_HAS_IP | IPRING_HAS_PORTS,
					.proto = IPPROTO_UDP,
					.src = sent ? own : server,
					.dst = sent ? server : own,
					.len = PACKET_LEN + seen.extra_len,
					.segments = 1,
					.from_owner = sent,
					.connection = seen.connection + 1,
					.owner = &owner };

	run.capture.on_packet(run.capture.ctx, &packet);
}

static void packets_on_their_way_at_an_intervals_end_count_once(void **state)
{
	struct ipring_amount expected[2] = { 0 };
	unsigned int seed = 1;

	/* Three steps of 130 ms, so that every kind of packet meets an interval's end. */
	for (uint64_t ms = 0; ms < 3000000; ms += 390) {
		struct observation seen = { .dir = rand_r(&seed) % 2,
					    .connection = rand_r(&seed) % 3 + ms / 10000,
					    .extra_len = rand_r(&seed) % 1400 };

		for (int step = 0; step < 3; step++) {
			seen.ms = ms + 130ULL * step;
			seen.point = seen.dir == IN ? UPLINK + step : VETH - step;
			see(seen);
		}
		expected[seen.dir].packets++;
		expected[seen.dir].bytes += PACKET_LEN + seen.extra_len;
	}
	finish();
	assert_memory_equal(run.owned, expected, sizeof(expected));
	assert_int_equal(run.most_groups, 1);
}

static void counting_goes_on_when_the_route_changes(void **state)
{
	for (uint64_t ms = 0; ms < 30000; ms += 100)
		see((struct observation){
			.ms = ms, .point = ms / 10000 == 1 ? SECOND_UPLINK : UPLINK, .dir = OUT });
	finish();
	/* Back on the first route, one interval's packets look like those still on their way. */
	assert_in_range(run.owned[OUT].packets, 290, 300);
}

static void short_lived_processes_are_forgotten(void **state)
{
	const uint32_t count = 2U << OWNER_BITS;

	for (uint32_t pid = 0; pid < count; pid++)
		see((struct observation){ .ms = pid / 4, .pid = pid, .connection = pid });
	finish();
	assert_int_equal(run.owned[IN].packets, count);
	assert_in_range(run.most_owners, 4000, (1U << OWNER_BITS) * 3 / 5);
	assert_in_range(run.most_entries, 4000, 20000);
}

static void owners_beyond_the_limit_count_as_other(void **state)
{
	const uint32_t count = (1U << OWNER_BITS) + 1000;

	for (uint32_t pid = 0; pid < count; pid++)
		see((struct observation){ .pid = pid, .connection = pid });
	finish();
	assert_in_range(run.other.packets, 1000, 1010);
	assert_int_equal(run.owned[IN].packets + run.other.packets, count);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, begin, clean_up)
#define TEST_WITH(name, state) \
	cmocka_unit_test_prestate_setup_teardown(name, begin, clean_up, state)

int main(void)
{
	uint64_t long_ns = NS_PER_SEC, short_ns = 10 * NS_PER_MS;
	const struct CMUnitTest tests[] = {
		TEST_WITH(packets_on_their_way_at_an_intervals_end_count_once, &long_ns),
		TEST_WITH(packets_on_their_way_at_an_intervals_end_count_once, &short_ns),
		TEST(counting_goes_on_when_the_route_changes),
		TEST(short_lived_processes_are_forgotten),
		TEST(owners_beyond_the_limit_count_as_other),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
