/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Splits an expression into words, closely enough to libpcap's scanner to follow its structure. */
#include <stdbool.h>

struct word {
	const char *text;
	int len; /* 0 at the end of the expression */
};

/* The first word of the text, after any space and comments. */
struct word word_at(const char *text);
struct word word_after(struct word word);

bool word_is(struct word word, const char *text);
bool word_is_and(struct word word);
bool word_is_or(struct word word);
bool word_is_not(struct word word);
