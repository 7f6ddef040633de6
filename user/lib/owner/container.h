/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The ids that Docker, containerd, CRI-O and Podman put in the path of a container's cgroup. */

#define CONTAINER_ID_LEN    64
#define CONTAINER_ID_DIGITS "0123456789abcdef"

/* Where the id of the innermost container begins in the path, or NULL. No NUL need follow it. */
const char *container_id_in(const char *cgroup);
