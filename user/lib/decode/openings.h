/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Follows each TLS hello and HTTP request (see bpf/opening.h) through its TCP segments. */
#include "ipring.h"

struct openings;

struct openings *openings_new(size_t memory);
/* Accepts NULL. */
void openings_free(struct openings *openings);

/*
 * The server's name if this packet ends an opening, until the next call; otherwise NULL. flags are
 * the capture's, which say whether to look into tunnels.
 */
const char *openings_add(struct openings *openings, const struct ipring_packet *packet,
			 uint32_t flags);

/* Whether no name was found, while some segments had lost their payload to a snap length. */
bool openings_lacked_payload(const struct openings *openings);
