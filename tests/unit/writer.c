// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* ipring_writer, as a program uses it. The command's tests cover its buffers and rotation. */
#include <errno.h>
#include <fcntl.h>
#include <ipring.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "unit.h"

#define PACKETS 3

/* Ethernet, IPv4 and UDP. */
static const uint8_t frame[42] = { [12] = 8, [14] = 0x45, [17] = 28, [23] = 17, [39] = 8 };

static struct {
	struct ipring_packet *packets[2 * PACKETS];
	unsigned int count, interfaces;
	uint64_t dropped;
} kept;

static void keep(void *ctx, const struct ipring_packet *packet)
{
	assert_in_range(kept.count, 0, 2 * PACKETS - 1);
	assert_int_equal(ipring_packet_copy(packet, &kept.packets[kept.count++]), 0);
}

static struct ipring *open_file(const char *path)
{
	const struct ipring_options options = { sizeof(options), .file = path, .on_packet = keep };
	struct ipring *capture;

	assert_int_equal(ipring_open(&options, &capture, NULL), 0);
	return capture;
}

static void read_file(const char *path)
{
	struct ipring_stats stats = { .size = sizeof(stats) };
	struct ipring *capture = open_file(path);

	assert_int_equal(ipring_run(capture), 0);
	ipring_stats(capture, &stats);
	kept.dropped = stats.dropped;
	kept.interfaces = 0;
	for (const struct ipring_interface *at = NULL; (at = ipring_next_interface(capture, at));)
		kept.interfaces++;
	ipring_close(capture);
}

static int forget(void **state)
{
	while (kept.count)
		ipring_packet_free(kept.packets[--kept.count]);
	return 0;
}

static struct ipring_writer *open_path(const char *path, const struct ipring *capture, int expected)
{
	const struct ipring_writer_options options = { sizeof(options), path, .capture = capture };
	struct ipring_writer *writer;

	assert_int_equal(ipring_writer_open(&options, &writer, NULL), expected);
	return writer;
}

/* Its interface and its owner's command have its name. */
static void make_file(const char *name, uint8_t direction, uint64_t dropped)
{
	const struct ipring_interface iface = { .name = name, .serial = 1, .ethernet = true };
	const struct ipring_owner owner = { .serial = 1, .comm = name, .cgroup = "/x", .pid = 7 };
	const struct ipring_packet packet = { .iface = &iface,
					      .frame = frame,
					      .frame_captured = sizeof(frame),
					      .frame_len = sizeof(frame),
					      .link_len = 14,
					      .direction = direction,
					      .connection = 1,
					      .owner = &owner };
	struct ipring_writer *writer = open_path(name, NULL, 0);

	for (int i = 0; i < PACKETS; i++)
		assert_int_equal(ipring_writer_write(writer, &packet), 0);
	assert_int_equal(ipring_writer_close(writer, &dropped, NULL), 0);
}

static void kept_packets_of_two_closed_captures_take_turns(void **state)
{
	struct ipring_writer *writer = open_path("out", NULL, 0);

	make_file("a", IPRING_IN, 0);
	make_file("b", IPRING_OUT, 0);
	read_file("a");
	read_file("b");
	for (int i = 0; i < 2 * PACKETS; i++)
		assert_int_equal(ipring_writer_write(writer, kept.packets[i % 2 * PACKETS + i / 2]),
				 0);
	assert_int_equal(ipring_writer_close(writer, NULL, NULL), 0);
	forget(state);
	read_file("out");
	assert_int_equal(kept.count, 2 * PACKETS);
	assert_int_equal(kept.interfaces, 2);
	for (int i = 0; i < 2 * PACKETS; i++) {
		assert_string_equal(kept.packets[i]->iface->name, i % 2 ? "b" : "a");
		assert_string_equal(kept.packets[i]->owner->comm, i % 2 ? "b" : "a");
		assert_string_equal(kept.packets[i]->owner->cgroup, "/x");
		assert_int_equal(kept.packets[i]->direction, i % 2 ? IPRING_OUT : IPRING_IN);
		assert_memory_equal(kept.packets[i]->frame, frame, sizeof(frame));
	}
}

static void drops_are_the_callers_or_the_captures(void **state)
{
	struct ipring_writer *writer;
	struct ipring *capture;

	make_file("a", IPRING_IN, 5);
	capture = open_file("a");
	open_path("a", capture, -EINVAL);
	writer = open_path("out", capture, 0);
	assert_int_equal(ipring_run(capture), 0);
	assert_int_equal(kept.count, PACKETS);
	assert_int_equal(ipring_writer_close(writer, NULL, NULL), 0);
	ipring_close(capture);
	read_file("out");
	assert_int_equal(kept.dropped, 5);
}

static void an_old_file_becomes_private_and_has_one_writer(void **state)
{
	struct ipring_writer *writer;
	struct stat status;
	int reading;

	make_file("out", IPRING_IN, 0);
	assert_int_equal(chmod("out", 0644), 0);
	reading = open("out", O_RDONLY);
	open_path("out", NULL, -EINVAL);
	close(reading);
	writer = open_path("out", NULL, 0);
	open_path("out", NULL, -EBUSY);
	assert_int_equal(ipring_writer_close(writer, NULL, NULL), 0);
	assert_int_equal(stat("out", &status), 0);
	assert_int_equal(status.st_mode & ALLPERMS, 0600);
	read_file("out");
	assert_int_equal(kept.count, 0);
}

static void a_failure_to_write_stays(void **state)
{
	const struct ipring_writer_options options = { sizeof(options),
						       .fd = open("/dev/full", O_WRONLY) };
	struct ipring_writer *writer;
	struct ipring_error error;

	make_file("a", IPRING_IN, 0);
	read_file("a");
	assert_int_equal(ipring_writer_open(&options, &writer, NULL), 0);
	assert_int_equal(ipring_writer_write(writer, kept.packets[0]), 0);
	assert_int_equal(ipring_writer_flush(writer), -ENOSPC);
	assert_int_equal(ipring_writer_write(writer, kept.packets[0]), -ENOSPC);
	assert_int_equal(ipring_writer_close(writer, NULL, &error), -ENOSPC);
	assert_non_null(strstr(error.message, "No space"));
	assert_int_equal(close(options.fd), 0);
	open_path(NULL, NULL, -EINVAL);
	open_path("missing/out", NULL, -ENOENT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(kept_packets_of_two_closed_captures_take_turns, forget),
		cmocka_unit_test_teardown(drops_are_the_callers_or_the_captures, forget),
		cmocka_unit_test_teardown(an_old_file_becomes_private_and_has_one_writer, forget),
		cmocka_unit_test_teardown(a_failure_to_write_stays, forget),
	};
	char directory[] = "/tmp/ipring-writer-XXXXXX";
	int failed;

	if (!mkdtemp(directory) || chdir(directory))
		return 1;
	failed = cmocka_run_group_tests(tests, NULL, NULL);
	unlink("a");
	unlink("b");
	unlink("out");
	rmdir(directory);
	return failed;
}
