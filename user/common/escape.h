/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include <stddef.h>

enum escape_style {
	ESCAPE_MESSAGE, /* \xNN for what a terminal would act on or cannot show */
	ESCAPE_COLUMN,	/* the same, and for white space, quotes and backslashes */
	ESCAPE_QUOTED,	/* as a column, but for use between quotes, so spaces stay */
	ESCAPE_JSON,	/* for use between quotes; a byte that is not UTF-8 reads as \xNN */
};

#define ESCAPED_SIZE(len) (6 * (len) + 1)

/* Makes any bytes safe text, keeping printable UTF-8. Returns the end, and adds no NUL. */
char *escape(char *to, const void *bytes, size_t len, enum escape_style style);
