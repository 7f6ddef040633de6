// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* What the owners of one socket have in common. */
#include "owner/owner.h"

#include "unit.h"

static struct owner *owner_new(struct owner_choice *choice, uint32_t pid, uint32_t uid,
			       const char *comm, const char *cgroup)
{
	return owner_with_keys(
		choice,
		(struct ipring_owner){ .pid = pid, .uid = uid, .comm = comm, .cgroup = cgroup });
}

static void keeps_only_the_shared_keys(void **state)
{
	struct owner_choice choice = { 0 };
	struct owner *a = owner_new(&choice, 1, 33, "nginx", "/lxc.payload.web/a");
	struct owner *b = owner_new(&choice, 2, 33, "nginx", "/lxc.payload.web/b");
	struct owner *c = owner_new(&choice, 3, 0, "curl", "/");
	struct owner *ab = owner_shared(a, b), *ba = owner_shared(b, a);
	struct owner *again = owner_shared(ab, a), *none = owner_shared(ab, c);
	struct owner *all[] = { a, b, c, ab, ba, again, none };

	assert_true(ab == ba && ab == again);
	assert_true(!ab->shown.pid && ab->shown.uid == 33 && !*ab->shown.cgroup);
	assert_string_equal(ab->shown.comm, "nginx");
	assert_string_equal(ab->shown.container, "web");
	assert_true(none->shown.uid == IPRING_NO_UID && !*none->shown.comm);
	assert_null(none->shown.container);
	for (size_t i = 0; i < sizeof(all) / sizeof(all[0]); i++)
		owner_release(all[i]);
	assert_null(choice.shared);
	assert_int_equal(choice.free_count, choice.slot_count);
	owner_choice_free(&choice);
}

static void is_chosen_if_any_user_is(void **state)
{
	struct owner_choice choice;
	struct owner *all[5];

	assert_int_equal(owner_choice_init(&choice, &(struct ipring_options){ .pid = 3 }, NULL), 0);
	for (uint32_t i = 0; i < 3; i++)
		all[i] = owner_new(&choice, i + 1, 0, "worker", "/");
	all[3] = owner_shared(all[0], all[1]);
	all[4] = owner_shared(all[3], all[2]);
	assert_true(!all[3]->chosen && all[4]->chosen);
	for (size_t i = 0; i < 5; i++)
		owner_release(all[i]);
	owner_choice_free(&choice);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(keeps_only_the_shared_keys),
		cmocka_unit_test(is_chosen_if_any_user_is),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
