/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* An owner's container is an id, or a name that is no longer. Neither needs escaping. */
#include <stdbool.h>
#include <string.h>

#define CONTAINER_ID_LEN     64
#define CONTAINER_ID_DIGITS  "0123456789abcdef"
#define CONTAINER_NAME_BYTES "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ._-"

static inline bool is_container_id(const char *container)
{
	return strspn(container, CONTAINER_ID_DIGITS) == CONTAINER_ID_LEN;
}

/* All of a name, and as much of an id as "docker ps" shows. */
static inline size_t short_container_len(const char *container)
{
	return is_container_id(container) ? 12 : strnlen(container, CONTAINER_ID_LEN);
}
