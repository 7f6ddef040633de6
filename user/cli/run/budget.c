// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "run.h"

#include <sys/prctl.h>

#include "cgroup_memory.h"
#include "messages.h"

static struct memory_plan budget;

int budget_check(struct memory_plan *plan, const struct ipring_options *capture, size_t given,
		 struct ipring_error *error)
{
	memory_plan_capture(plan, capture);
	return memory_divide(plan, given ?: MEMORY_UNBOUNDED, cgroup_memory_room("/proc"), error);
}

int budget_settle(struct memory_plan *plan, const struct ipring_options *capture, size_t given)
{
	struct ipring_error error;
	int err = budget_check(plan, capture, given, &error);

	if (err)
		return failure(err == -EINVAL ? -EUSAGE : err, "%s", error.message);
	budget = *plan;
	if (given > plan->bound && plan->is_tight)
		say("--memory is lowered to %zu MiB, to fit the cgroup's limit", plan->bound / MIB);
	/*
	 * Where huge pages are on for all, each of a dozen tables would be rounded up to 2 MiB. The
	 * writer has few tables, and asks for huge pages.
	 */
	if (plan->is_tight && !plan->parts[MEMORY_WRITER].share)
		prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
	return 0;
}

size_t memory_share(enum memory_part part)
{
	return budget.parts[part].share ?: MEMORY_UNBOUNDED;
}

void budget_configure(struct ipring_options *capture)
{
	memory_configure_capture(&budget, capture);
}
