// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "cgroups.h"

#include <stdbool.h>
#include <string.h>

#include "macros.h"

/* Podman's cgroupfs driver keeps pods here, under ids that look like those of containers. */
#define PODS_PARENT "/libpod_parent/"

static bool ends_with(const char *start, const char *end, const char *suffix)
{
	size_t len = strlen(suffix);

	return (size_t)(end - start) >= len && !memcmp(end - len, suffix, len);
}

/* "crio-conmon-" and "libpod-conmon-" are left out: conmon watches a container from outside. */
static bool introduces_container(const char *cgroup, const char *id)
{
	static const char *const prefixes[] = {
		"/docker-", "/cri-containerd-", "/nerdctl-", "/crio-", "/libpod-",
		"/libpod-payload-",
		/* A runtime on the cgroupfs driver takes systemd's "SLICE:PREFIX:ID" for a name. */
		":docker:", ":cri-containerd:", ":nerdctl:", ":crio:", ":libpod:"
	};

	if (ends_with(cgroup, id, "/"))
		return !ends_with(cgroup, id, PODS_PARENT);
	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		if (ends_with(cgroup, id, prefixes[i]))
			return true;
	return false;
}

/* The id in the component of the path that ends at end, or NULL. */
static const char *id_before(const char *cgroup, const char *end)
{
	const char *id;

	if (ends_with(cgroup, end, ".scope"))
		end -= strlen(".scope");
	if (end - cgroup < CONTAINER_ID_LEN)
		return NULL;
	id = end - CONTAINER_ID_LEN;
	if (strspn(id, CONTAINER_ID_DIGITS) != CONTAINER_ID_LEN)
		return NULL;
	return introduces_container(cgroup, id) ? id : NULL;
}

const char *container_id_in(const char *cgroup)
{
	const char *end = cgroup + strlen(cgroup), *id = NULL;

	for (; end && !id; end = memrchr(cgroup, '/', end - cgroup))
		id = id_before(cgroup, end);
	return id;
}
