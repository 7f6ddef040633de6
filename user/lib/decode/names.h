/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The name of the server that a connection is for. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "ipring.h"

/* server_name.c: reads the server's name from the start of a TLS ClientHello or an HTTP request. */

/*
 * All return false if the message goes on past len, unless last says that no more will come.
 * Otherwise they set name, to "" if there is none. len is at most HELLO_MAX.
 */
bool read_hello_name(const uint8_t *bytes, size_t len, bool last,
		     char name[IPRING_SERVER_NAME_SIZE]);
/* For a hello without TLS records around it, as in QUIC. */
bool read_handshake_name(const uint8_t *bytes, size_t len, bool last,
			 char name[IPRING_SERVER_NAME_SIZE]);
bool read_request_name(const uint8_t *bytes, size_t len, bool last,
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
