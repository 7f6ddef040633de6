/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * How an option is declared. A group is an array of specs that ends with { 0 }. It fills one
 * struct, and lives beside the code that reads that struct.
 */
#include <stddef.h>
#include <stdint.h>

#include "values.h"

struct option_spec {
	unsigned int
		rank; /* --help lists a command's options by rising rank, whatever their group */
	const char *name; /* NULL for a letter that --help leaves out */
	char letter;
	const char *value; /* its name in the help, or the choices; NULL if it takes none */
	const char *help;
	int (*set)(void *values, const struct option_spec *spec, struct argument argument);
	size_t field; /* offset in values, which is the group's struct */
	uint64_t min, max;
};

#define SETTER(name)                                                     \
	int name(void *values __attribute__((unused)),                   \
		 const struct option_spec *spec __attribute__((unused)), \
		 struct argument argument __attribute__((unused)))

/* The usual setters, each with the type of its field. */
SETTER(set_nothing);
SETTER(set_true);    /* bool */
SETTER(set_flag);    /* uint32_t, which gains the bits of max */
SETTER(set_string);  /* const char * */
SETTER(set_count);   /* uint64_t, from min to max */
SETTER(set_seconds); /* uint64_t, in nanoseconds */
SETTER(set_choice);  /* unsigned int, the index among the choices */
