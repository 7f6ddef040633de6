/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * A filter for a packet with others inside. Each test holds if it does for any of the layers, so
 * "port 22" takes SSH in a tunnel, and "not port 22" leaves it out.
 */
#include "interpret.h"

struct layered_filter;

/* As filter_compile(), to *whole. Also sets *layered if flags open tunnels and it can be split. */
int layered_compile(const char *expression, uint32_t flags, struct filter **whole,
		    struct layered_filter **layered, struct ipring_error *error);
/* Accepts NULL. */
void layered_free(struct layered_filter *layered);

/* layered may be NULL. flags are as for ipring_inner(). */
bool layered_matches(const struct layered_filter *layered, struct filter *whole,
		     const struct ipring_packet *packet, uint32_t flags);

/* For what layered_compile() has made under these flags, with or without tunnels. */
static inline bool filter_takes(struct filter *whole, const struct layered_filter *layered,
				const struct ipring_packet *packet, uint32_t flags)
{
	if (unlikely(whole->has_layers))
		return layered_matches(layered, whole, packet, flags);
	return filter_matches(whole, packet);
}
