/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Copies strings, any of which may be NULL, one after another into one piece of memory. */
#include <string.h>

static inline size_t text_copy_size(const char *text)
{
	return text ? strlen(text) + 1 : 0;
}

/* Takes text_copy_size() bytes from *room. */
static inline const char *text_copy(char **room, const char *text)
{
	const char *copy = *room;

	if (!text)
		return NULL;
	*room = stpcpy(*room, text) + 1;
	return copy;
}
