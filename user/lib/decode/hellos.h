/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Follows each TLS hello and HTTP request (see bpf/hello.h) through its TCP segments. */
#include "ipring.h"

struct hellos;

struct hellos *hellos_new(size_t memory);
/* Accepts NULL. */
void hellos_free(struct hellos *hellos);

/*
 * The server's name if this packet ends a hello, until the next call; otherwise NULL. flags are
 * the capture's, which say whether to look into tunnels.
 */
const char *hellos_add(struct hellos *hellos, const struct ipring_packet *packet, uint32_t flags);

/* Whether no name was found, while some segments had lost their payload to a snap length. */
bool hellos_lacked_payload(const struct hellos *hellos);
