/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The name of the server that a connection is for. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "hello.h"
#include "ipring.h"

/* server_name.c: reads the server's name from the start of a TLS ClientHello or an HTTP request. */

/* What the bytes begin. They may be NULL if len is 0. */
enum hello_kind hello_kind_at(const uint8_t *bytes, size_t len);

/*
 * For a hello without TLS records around it, as in QUIC. Returns false if it goes on past len,
 * unless last says that no more will come. Otherwise sets name, to "" if there is none.
 */
bool read_handshake_name(const uint8_t *bytes, size_t len, bool last,
			 char name[IPRING_SERVER_NAME_SIZE]);

enum progress { HELLO_MAY_COME, HELLO_GOES_ON, HELLO_IS_OVER };

/* The same for the bytes of a TCP stream, where a PROXY header may come first. */
enum progress read_stream_name(const uint8_t *bytes, size_t len, bool last,
			       char name[IPRING_SERVER_NAME_SIZE]);

/* hellos.c: follows each TLS hello and HTTP request (see bpf/hello.h) through its TCP segments. */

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

/* How many hellos have begun and not ended. */
uint64_t hellos_unfinished(const struct hellos *hellos);
