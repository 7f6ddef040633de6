// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* The path of a cgroup, as an owner has it and as a user chooses it. */
#include "owner/cgroups.h"

#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *cgroup = strndup((const char *)data, size), *chosen;
	const char *id = container_id_in(cgroup);

	if (id) {
		assert(id > cgroup && strchr("/-:", id[-1]));
		assert(strspn(id, CONTAINER_ID_DIGITS) == CONTAINER_ID_LEN);
	}
	if (!cgroup_choice_parse(cgroup, &chosen, NULL))
		assert(!*chosen || (*chosen == '/' && !strstr(chosen, "//")));
	free(chosen);
	free(cgroup);
	return 0;
}
