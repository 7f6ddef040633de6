/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The names of the kernel's reasons for discarding a packet, and of the functions that do it. */
#include <stddef.h>

#include "ipring.h"
#include "settings.h"

struct drop_site {
	uint64_t location;
	uint32_t number;
	const char *reason;
	const char *function; /* or NULL */
	char function_text[IPRING_DROP_NAME_MAX + 1];
};

/* Starts zeroed. */
struct drop_names {
	/* Set by the owner: the program that names a function, and where it is asked. */
	int query_fd;
	struct function_query *query;

	void *reasons, *sites; /* for tsearch(); the kernel's code bounds both */
	const struct drop_site *last;
};

/* Reads the reasons from the kernel's BTF, since their numbers differ, and fills in settings'. */
int drop_names_load(struct drop_names *names, struct drop_settings *settings);
void drop_names_free(struct drop_names *names);

/* The result lasts until drop_names_free(). */
const struct drop_site *drop_names_find(struct drop_names *names, const struct discard *discard);
