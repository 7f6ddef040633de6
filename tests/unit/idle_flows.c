// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Forgetting idle flows, which takes longer than a test of real traffic can wait. */
#include <stdlib.h>

#include "owner/join.h"
#include "unit.h"

#define PID	  812
#define PROCESS	  1
#define COOKIE	  7
#define IDLE_PORT 514
#define HOLD_NS	  (45 * NS_PER_MS)

/* One process with one UDP socket, which stays open. */
static struct host {
	struct owner_choice choice;
	struct dedup_cache dedup;
	struct sockets sockets;
	struct tuples tuples;
	uint16_t last_port;
} * host;

static struct tuple tuple_to(uint16_t port)
{
	return (struct tuple){ .src = { 1 }, .dst = { 2 }, .dport = port, .proto = IPPROTO_UDP };
}

/* As the hook does it: a flow is told only if its dedup entry lacks it. */
static void send_to(uint16_t port, uint64_t boot_ns)
{
	const struct flow_event event = {
		.head = { .boot_ns = boot_ns, .socket = COOKIE, .how = FLOW_SENT },
		.tuple = tuple_to(port),
		.dedup_index = port,
	};

	if (host->dedup.flows[port].ways[0])
		return;
	host->dedup.flows[port].ways[0] = COOKIE;
	assert_true(tuples_add_end(&host->tuples, &event));
}

static uint32_t pid_of_packet(uint16_t port, uint64_t boot_ns)
{
	const struct lookup_key key = { .tuple = tuple_to(port),
					.boot_ns = boot_ns,
					.sides = BOTH_SIDES };
	const struct ipring_owner *owner = join(&host->tuples, &key, 0).owner;

	return owner ? owner->pid : 0;
}

/* Reads the events of a round whose packets, from this time on, have yet to be delivered. */
static void catch_up(uint64_t boot_ns)
{
	host->tuples.forget_ns = boot_ns - 1;
	host->tuples.now_ns = boot_ns + HOLD_NS;
}

/* Each new flow has old ones looked at. */
static void begin_other_flows(int count, uint64_t boot_ns)
{
	while (count--)
		send_to(++host->last_port, boot_ns);
}

static int begin(void **state)
{
	const struct process_event process = { .process = PROCESS, .pid = PID, .comm = "logger" };
	const struct user_event user = { .head = { .socket = COOKIE, .how = USE_CREATED },
					 .process = PROCESS };

	host = calloc(1, sizeof(*host));
	assert_non_null(host);
	host->last_port = IDLE_PORT;
	host->sockets.choice = &host->choice;
	host->tuples.sockets = &host->sockets;
	host->tuples.count_max = host->sockets.count_max = SOCKETS_MAX;
	host->tuples.dedup = &host->dedup;
	assert_true(sockets_add_process(&host->sockets, &process));
	assert_true(sockets_add_user(&host->sockets, &user, 0));
	return 0;
}

static int clean_up(void **state)
{
	tuples_clear(&host->tuples, false);
	sockets_clear(&host->sockets);
	free(host);
	return 0;
}

static void a_flow_that_wakes_beside_new_ones_keeps_its_owner(void **state)
{
	for (uint64_t boot_ns = NS_PER_SEC; boot_ns < 20 * LINGER_NS; boot_ns += 2 * LINGER_NS) {
		catch_up(boot_ns);
		send_to(IDLE_PORT, boot_ns);
		begin_other_flows(100, boot_ns);
		assert_int_equal(pid_of_packet(IDLE_PORT, boot_ns), PID);
	}
}

static void idle_flows_of_an_open_socket_are_forgotten(void **state)
{
	const int a_second = 10;

	for (uint64_t second = 1; second < 3000; second++) {
		catch_up(second * NS_PER_SEC);
		begin_other_flows(a_second, second * NS_PER_SEC);
	}
	assert_in_range(host->tuples.count, 1, 3 * a_second * LINGER_NS / NS_PER_SEC);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, begin, clean_up)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_flow_that_wakes_beside_new_ones_keeps_its_owner),
		TEST(idle_flows_of_an_open_socket_are_forgotten),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
