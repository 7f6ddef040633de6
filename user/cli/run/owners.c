// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "owners.h"

#include "messages.h"
#include "source_options.h"

#define FIELD(name) offsetof(struct source_options, library.name)

/* A second pid would silently replace the first. */
static SETTER(set_pid)
{
	const struct source_options *options = values;

	if (options->library.pid)
		return usage_error("--pid is given twice");
	return set_count(values, spec, argument);
}

/* clang-format off */
const struct option_spec owner_group[] = {
	{ 61, "process", 0, NULL, "show the process and container that own each packet", set_flag, FIELD(flags), 0, IPRING_OWNERS },
	{ 62, "pid", 0, "PID", "take only the packets of this process", set_pid, FIELD(pid), 1, INT32_MAX },
	{ 63, "comm", 0, "NAME", "only those of processes with this name", set_string, FIELD(comm), 0, 0 },
	{ 64, "cgroup", 0, "PATH", "only those of this cgroup and the ones beneath it", set_string, FIELD(cgroup), 0, 0 },
	{ 65, "container", 0, "ID", "only those of the container whose id begins so", set_string, FIELD(container), 0, 0 },
	{ 0 }
};
/* clang-format on */
