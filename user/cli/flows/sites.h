/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The server name of each TCP connection, in bounded memory. The longest unused gives way. */
#include "key.h"

struct sites;
struct tally;

/* NULL if memory is short. */
struct sites *sites_new(size_t memory);
/* Accepts NULL. */
void sites_free(struct sites *sites);

/* flags are from tunnel_flags(), and say whether the connection is the one inside a tunnel. */
void sites_take(struct sites *sites, struct tally *tally, const struct ipring_packet *packet,
		uint32_t flags);

/* The name for a row of any interface and owner, or NULL. Accepts NULL. */
const char *sites_name(struct sites *sites, const struct key *key);
