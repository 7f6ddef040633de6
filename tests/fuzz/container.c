// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* The path of a cgroup, as an owner has it and as a user chooses it. */
#include "owner/cgroups.h"

#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *cgroup = strndup((const char *)data, size), *chosen;
	char room[CONTAINER_ID_LEN + 1];
	const char *container = container_in(cgroup, room);

	if (container) {
		assert(*container && !container[strspn(container, CONTAINER_NAME_BYTES)]);
		assert(container_is_called(container, container));
	}
	if (!cgroup_choice_parse(cgroup, &chosen, NULL))
		assert(!*chosen || (*chosen == '/' && !strstr(chosen, "//")));
	free(chosen);
	free(cgroup);
	return 0;
}
