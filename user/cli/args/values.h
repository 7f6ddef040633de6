/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Parsers for option values. Each says what is wrong, naming the option. */
#include <stdint.h>

/* The option being parsed. */
struct argument {
	const char *name; /* the long one */
	const char *value;
};

int parse_count(struct argument argument, uint64_t min, uint64_t max, uint64_t *count);

/* Takes K, M, G and T as powers of 1024. A bare number counts in bare_unit bytes. */
int parse_size(struct argument argument, uint64_t bare_unit, uint64_t max, uint64_t *bytes);

/* Above zero, fractions allowed. */
int parse_seconds(struct argument argument, uint64_t *ns);

/* For a command that has taken all the words that it wants. */
int refuse_words(int count, char **words);

/* choices is "one|two|three"; *index counts from 0. Case is ignored. */
int parse_choice(struct argument argument, const char *choices, unsigned int *index);

/* With spaces between them, for the caller to free. Silently returns NULL if memory is short. */
char *join_words(int count, char **words);
