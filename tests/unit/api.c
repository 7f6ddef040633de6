// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* The public API, on the loopback interface of a namespace of its own. */
#include <arpa/inet.h>
#include <errno.h>
#include <ipring.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "unit.h"

static struct ipring *capture;
static struct {
	unsigned int count, stop_at, break_at;
	size_t payload_len;
	bool reenter;
} seen;

static void on_packet(void *ctx, const struct ipring_packet *packet)
{
	assert_ptr_equal(ctx, &seen);
	assert_int_equal(packet->dport, 9);
	assert_string_equal(packet->iface->name, "lo");
	ipring_payload(packet, &seen.payload_len);
	if (seen.reenter) {
		assert_int_equal(ipring_drain(capture, 10), -EDEADLK);
		assert_int_equal(ipring_run(capture), -EDEADLK);
	}
	if (++seen.count == seen.stop_at)
		ipring_stop(capture);
	if (seen.count == seen.break_at)
		ipring_break(capture);
}

static const struct ipring_options defaults = { .size = sizeof(defaults),
						.interfaces = "lo",
						.on_incoming = on_packet,
						.ctx = &seen,
						.filter = "udp" };

static void send_packets(int count)
{
	const struct sockaddr_in to = { AF_INET, htons(9), { htonl(INADDR_LOOPBACK) }, { 0 } };
	int fd = socket(AF_INET, SOCK_DGRAM, 0);

	while (count--)
		assert_int_equal(
			sendto(fd, "secret", 6, 0, (const struct sockaddr *)&to, sizeof(to)), 6);
	close(fd);
}

static int open_capture(void **state)
{
	memset(&seen, 0, sizeof(seen));
	return ipring_open(&defaults, &capture, NULL);
}

static int close_capture(void **state)
{
	ipring_close(capture);
	return 0;
}

static void a_handler_stops_it_and_nothing_captured_is_lost(void **state)
{
	struct ipring_stats stats = { .size = sizeof(stats) };

	seen.stop_at = 2;
	send_packets(5);
	assert_int_equal(ipring_run(capture), 0);
	send_packets(1);
	assert_int_equal(ipring_drain(capture, 10), 0);
	assert_true(ipring_ended(capture));
	assert_int_equal(ipring_stats(capture, &stats), 0);
	assert_int_equal(stats.incoming, 5);
	assert_int_equal(stats.dropped, 0);
	assert_int_equal(seen.payload_len, 0);
}

static void a_handler_cannot_drain(void **state)
{
	seen.reenter = true;
	send_packets(5);
	ipring_stop(capture);
	assert_int_equal(ipring_run(capture), 0);
	assert_int_equal(seen.count, 5);
}

static void *stop_soon(void *unused)
{
	usleep(50000);
	ipring_stop(capture);
	return NULL;
}

static void another_thread_stops_an_idle_capture(void **state)
{
	pthread_t thread;

	pthread_create(&thread, NULL, stop_soon, NULL);
	assert_int_equal(ipring_run(capture), 0);
	pthread_join(thread, NULL);
	assert_true(ipring_ended(capture));
}

static void a_break_keeps_the_rest_for_later(void **state)
{
	seen.break_at = 2;
	send_packets(5);
	assert_int_equal(ipring_run(capture), 0);
	assert_int_equal(seen.count, 2);
	assert_int_equal(ipring_drain(capture, 100), 3);
	assert_false(ipring_ended(capture));
}

static void an_event_loop_drains_within_its_budget(void **state)
{
	struct pollfd ready = { .fd = ipring_fd(capture), .events = POLLIN };

	send_packets(1000);
	while (seen.count < 1000) {
		assert_int_equal(poll(&ready, 1, 5000), 1);
		assert_in_range(ipring_drain(capture, 7), 0, 7);
	}
	for (int wakeups = 0; poll(&ready, 1, 300); wakeups++) {
		assert_in_range(wakeups, 0, 5);
		assert_int_equal(ipring_drain(capture, 7), 0);
	}
}

static void a_budget_counts_datagrams_not_fragments(void **state)
{
	const struct sockaddr_in to = { AF_INET, htons(9), { htonl(INADDR_LOOPBACK) }, { 0 } };
	struct ipring_options options = defaults;
	int fd = socket(AF_INET, SOCK_DGRAM, 0);
	const char payload[2000] = "";

	ipring_close(capture);
	options.flags = IPRING_REASSEMBLE;
	assert_int_equal(system("ip link set lo mtu 1500"), 0);
	assert_int_equal(ipring_open(&options, &capture, NULL), 0);
	for (int i = 0; i < 25; i++)
		sendto(fd, payload, sizeof(payload), 0, (const struct sockaddr *)&to, sizeof(to));
	close(fd);
	assert_int_equal(ipring_drain(capture, 10), 10);
	assert_int_equal(ipring_drain(capture, 10), 10);
	assert_int_equal(ipring_drain(capture, 10), 5);
}

static void a_snap_length_brings_the_payload(void **state)
{
	struct ipring_options options = defaults;

	ipring_close(capture);
	options.snaplen = IPRING_SNAPLEN_MAX;
	options.count = 1;
	assert_int_equal(ipring_open(&options, &capture, NULL), 0);
	send_packets(2);
	assert_int_equal(ipring_run(capture), 0);
	assert_int_equal(seen.count, 1);
	assert_int_equal(seen.payload_len, 6);
}

static void one_handler_takes_the_directions_that_are_stated(void **state)
{
	struct ipring_stats stats = { .size = sizeof(stats) };
	struct ipring_options options = defaults;

	ipring_close(capture);
	options.on_incoming = NULL;
	options.on_packet = on_packet;
	options.directions = IPRING_WANT_OUT;
	assert_int_equal(ipring_open(&options, &capture, NULL), 0);
	send_packets(2);
	assert_int_equal(ipring_drain(capture, 10), 2);
	assert_int_equal(ipring_stats(capture, &stats), 0);
	assert_int_equal(stats.outgoing, 2);
}

static void expect_refusal(const void *options, int code, const char *word)
{
	struct ipring_error error;
	struct ipring *refused;

	assert_int_equal(ipring_open(options, &refused, &error), code);
	assert_null(refused);
	assert_non_null(strstr(error.message, word));
}

static void wrong_options_are_named(void **state)
{
	struct {
		struct ipring_options known;
		uint64_t future;
	} options = { defaults, 1 };

	options.known.size = sizeof(options);
	expect_refusal(&options, -EINVAL, "newer");
	options.future = 0;
	options.known.interfaces = "absent";
	expect_refusal(&options, -ENODEV, "absent");
	options.known.filter = "not ip";
	expect_refusal(&options, -EINVAL, "IPv4");
	options.known.directions = IPRING_WANT_OUT;
	expect_refusal(&options, -EINVAL, "no handler");
	options.known.directions = 0;
	options.known.on_incoming = NULL;
	expect_refusal(&options, -EINVAL, "handler");
}

static int enter_private_network(void **state)
{
	return unshare(CLONE_NEWNET) || system("ip link set lo up");
}

#define WITH_CAPTURE(test) cmocka_unit_test_setup_teardown(test, open_capture, close_capture)

int main(void)
{
	const struct CMUnitTest tests[] = {
		WITH_CAPTURE(a_handler_stops_it_and_nothing_captured_is_lost),
		WITH_CAPTURE(a_handler_cannot_drain),
		WITH_CAPTURE(another_thread_stops_an_idle_capture),
		WITH_CAPTURE(a_break_keeps_the_rest_for_later),
		WITH_CAPTURE(an_event_loop_drains_within_its_budget),
		WITH_CAPTURE(a_budget_counts_datagrams_not_fragments),
		WITH_CAPTURE(a_snap_length_brings_the_payload),
		WITH_CAPTURE(one_handler_takes_the_directions_that_are_stated),
		cmocka_unit_test(wrong_options_are_named),
	};

	return cmocka_run_group_tests(tests, enter_private_network, NULL);
}
