// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Which of the translations of one outer tuple a packet gets. Each has an inner port of its own. */
#include "owner/nat_table.h"

#include "owner/join.h"
#include "unit.h"

#define OUTER 7000
#define NONE  0
#define MS(n) (100 * NS_PER_SEC + (n) * NS_PER_MS)

enum kind { DATAGRAM, SEGMENT, SYN_OUT, SYN_IN };

static struct nat_table table;

static struct tuple tuple_from(uint16_t port, enum kind kind)
{
	const uint8_t proto = kind == DATAGRAM ? IPPROTO_UDP : IPPROTO_TCP;

	return (struct tuple){ .src = { 1 },
			       .dst = { 2 },
			       .rest = rest_word(port, 80, proto, false) };
}

static void translate(uint16_t inner, uint16_t outer, enum kind kind, uint64_t boot_ns)
{
	const struct translation seen = { { tuple_from(inner, kind), tuple_from(outer, kind) },
					  boot_ns,
					  false };

	nat_table_add(&table, &seen);
}

static uint16_t inner_port(enum kind kind, uint64_t boot_ns)
{
	const struct lookup_key key = { .tuple = tuple_from(OUTER, kind),
					.boot_ns = boot_ns,
					.direction = kind == SYN_IN ? IPRING_IN : IPRING_OUT,
					.syn = kind >= SYN_OUT };
	struct nat_form forms[NAT_FORMS_MAX];

	return nat_forms(&table, &key, forms) ? forms[0].tuple.sport : NONE;
}

static void only_a_syn_belongs_to_the_next_connection(void **state)
{
	translate(1, OUTER, SEGMENT, MS(1));
	translate(2, OUTER, SEGMENT, MS(5));
	assert_int_equal(inner_port(SYN_OUT, MS(0)), 1);
	assert_int_equal(inner_port(SEGMENT, MS(3)), 1);
	assert_int_equal(inner_port(SYN_OUT, MS(4)), 2);
	assert_int_equal(inner_port(SYN_IN, MS(4)), NONE);
	assert_int_equal(inner_port(SEGMENT, MS(6)), 2);
	assert_int_equal(inner_port(SEGMENT, MS(2000)), NONE);
}

static void a_datagram_between_two_translations_has_neither(void **state)
{
	translate(1, OUTER, DATAGRAM, MS(1));
	translate(2, OUTER, DATAGRAM, MS(500));
	assert_int_equal(inner_port(DATAGRAM, MS(2)), 1);
	assert_int_equal(inner_port(DATAGRAM, MS(499)), NONE);
	assert_int_equal(inner_port(DATAGRAM, MS(501)), 2);
}

static void a_translation_ends_when_its_inner_tuple_gets_another(void **state)
{
	translate(1, OUTER, SEGMENT, MS(1));
	translate(1, OUTER + 1, SEGMENT, MS(5));
	assert_int_equal(inner_port(SEGMENT, MS(4)), 1);
	assert_int_equal(inner_port(SEGMENT, MS(6)), NONE);
}

static void nothing_from_before_a_loss_holds_after_it(void **state)
{
	translate(1, OUTER, SEGMENT, MS(1));
	nat_table_note_loss(&table, MS(100), MS(200), MS(0));
	nat_table_note_loss(&table, MS(300), MS(400), MS(0));
	translate(2, OUTER, SEGMENT, MS(900));
	assert_int_equal(inner_port(SEGMENT, MS(2)), 1);
	assert_int_equal(inner_port(SEGMENT, MS(150)), NONE);
	assert_int_equal(inner_port(SEGMENT, MS(500)), NONE);
	assert_int_equal(inner_port(SEGMENT, MS(901)), 2);
}

static void an_overwritten_translation_is_not_replaced_by_the_next(void **state)
{
	translate(1, OUTER, SEGMENT, MS(1));
	for (uint16_t port = 10; port < 1000; port++)
		translate(port, OUTER + port, SEGMENT, MS(2));
	translate(2, OUTER, SEGMENT, MS(5));
	assert_int_equal(inner_port(SEGMENT, MS(3)), NONE);
	assert_int_equal(inner_port(SEGMENT, MS(6)), 2);
}

/* The host's own socket had the outer port of a container's connection, and was given another. */
static void a_clash_with_the_host_is_no_second_nat(void **state)
{
	const struct translation hosts = {
		{ tuple_from(OUTER, DATAGRAM), tuple_from(OUTER + 1, DATAGRAM) }, MS(2), true
	};
	const struct lookup_key key = { .tuple = hosts.tuples[AFTER_NAT], .boot_ns = MS(3) };
	struct nat_form forms[NAT_FORMS_MAX];

	translate(1, OUTER, DATAGRAM, MS(1));
	nat_table_add(&table, &hosts);
	assert_int_equal(inner_port(DATAGRAM, MS(3)), 1);
	assert_int_equal(nat_forms(&table, &key, forms), 1);
	assert_int_equal(forms[0].tuple.sport, OUTER);
	assert_true(nat_hides(&table, &hosts.tuples[BEFORE_NAT], MS(3)));
	assert_false(nat_hides(&table, &hosts.tuples[AFTER_NAT], MS(3)));
}

static int set_up(void **state)
{
	table = (struct nat_table){ 0 };
	return nat_table_init(&table, 1 << 16, TRANSLATION_LIFETIME_NS);
}

static int tear_down(void **state)
{
	nat_table_free(&table);
	return 0;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(only_a_syn_belongs_to_the_next_connection),
		TEST(a_datagram_between_two_translations_has_neither),
		TEST(a_translation_ends_when_its_inner_tuple_gets_another),
		TEST(a_clash_with_the_host_is_no_second_nat),
		TEST(nothing_from_before_a_loss_holds_after_it),
		TEST(an_overwritten_translation_is_not_replaced_by_the_next),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
