/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Reads the server's name from the start of a TLS ClientHello or an HTTP request. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "ipring.h"

/*
 * Both return false if the message goes on past len, unless last says that no more will come.
 * Otherwise they set name, to "" if there is none. len is at most HELLO_MAX.
 */
bool read_hello_name(const uint8_t *bytes, size_t len, bool last,
		     char name[IPRING_SERVER_NAME_SIZE]);
bool read_request_name(const uint8_t *bytes, size_t len, bool last,
		       char name[IPRING_SERVER_NAME_SIZE]);
