/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * A filter for a packet with others inside. Each test holds if it does for any of the layers, so
 * "port 22" takes SSH in a tunnel, and "not port 22" leaves it out.
 */
#include "steps.h"

struct layered_filter;

/* The expression has compiled as a plain filter. Leaves *layered NULL if it cannot be split. */
int layered_compile(const char *expression, struct layered_filter **layered,
		    struct ipring_error *error);
/* Accepts NULL. */
void layered_free(struct layered_filter *layered);

/* whole is that plain filter, and layered may be NULL. flags are as for ipring_inner(). */
bool layered_matches(const struct layered_filter *layered, struct filter *whole,
		     const struct ipring_packet *packet, uint32_t flags);

/* How many bytes after a packet's transport header the filter may read. */
uint32_t filter_reach(const struct filter *filter);
