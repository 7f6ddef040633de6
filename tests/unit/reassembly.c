// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* The limits of reassembly, on a clock of the test's own. */
#include "decode/reassembly.h"

#include "unit.h"

#include "bytes.h"
#include "decode/decode.h"

static const struct ipring_packet *add(struct reassembly *all, uint16_t id, uint16_t offset,
				       bool more, uint64_t seconds)
{
	static const struct ipring_interface iface = { .name = "", .serial = 1 };
	static uint8_t ip[20 + 1024] = { 0x45, [9] = 253 };
	static struct ipring_packet fragment;

	store_be16(ip + 2, sizeof(ip));
	store_be16(ip + 4, id);
	store_be16(ip + 6, (more ? 0x2000 : 0) | offset / 8);
	decode_inner(&fragment, TYPE_IPV4, ip, sizeof(ip), sizeof(ip));
	fragment.iface = &iface;
	fragment.time_ns = seconds * NS_PER_SEC;
	return reassembly_add(all, &fragment);
}

static struct ipring_stats stats_of(const struct reassembly *all)
{
	struct ipring_stats stats;

	reassembly_stats(all, &stats);
	return stats;
}

static void a_datagram_waits_30_seconds(void **state)
{
	struct reassembly *all = reassembly_new(SIZE_MAX);

	assert_null(add(all, 1, 0, true, 100));
	assert_null(add(all, 2, 0, true, 100));
	assert_int_equal(add(all, 1, 1024, false, 130)->len, 20 + 2048);
	assert_null(add(all, 2, 1024, false, 131));
	assert_int_equal(stats_of(all).incomplete, 1);
	reassembly_free(all);
}

static void equal_datagrams_are_all_delivered(void **state)
{
	struct reassembly *all = reassembly_new(SIZE_MAX);

	/* The last round spans the second for which its predecessor is remembered. */
	for (int round = 0; round < 3; round++) {
		assert_null(add(all, 1, 0, true, round < 2 ? 100 : 101));
		assert_int_equal(add(all, 1, 1024, false, round < 2 ? 100 : 102)->fragments, 2);
	}
	reassembly_give_up(all);
	assert_int_equal(stats_of(all).incomplete + stats_of(all).duplicates, 0);
	reassembly_free(all);
}

static void duplicate_fragments_are_counted(void **state)
{
	struct reassembly *all = reassembly_new(SIZE_MAX);

	for (uint16_t id = 0; id < 2; id++) {
		uint64_t seconds = 100 + 5 * id;

		assert_null(add(all, id, 0, true, seconds));
		assert_null(add(all, id, 0, true, seconds));
		assert_int_equal(add(all, id, 1024, false, seconds)->fragments, 2);
		assert_null(add(all, id, 1024, false, seconds));
	}
	reassembly_give_up(all);
	assert_int_equal(stats_of(all).duplicates, 4);
	assert_int_equal(stats_of(all).incomplete, 0);
	reassembly_free(all);
}

static void the_oldest_make_room_at_16_mib(void **state)
{
	struct reassembly *all = reassembly_new(SIZE_MAX);

	for (uint16_t id = 0; id < 1000; id++)
		for (uint16_t offset = 0; offset < 32768; offset += 1024)
			assert_null(add(all, id, offset, true, 100));
	assert_int_equal(stats_of(all).evicted, 1000 - 512);
	assert_int_equal(add(all, 999, 32768, false, 100)->fragments, 33);
	assert_null(add(all, 0, 32768, false, 100));
	reassembly_free(all);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_datagram_waits_30_seconds),
		cmocka_unit_test(equal_datagrams_are_all_delivered),
		cmocka_unit_test(duplicate_fragments_are_counted),
		cmocka_unit_test(the_oldest_make_room_at_16_mib),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
