/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Follows a QUIC client's hello through the CRYPTO frames of its Initial packets. */
#include "gather.h"
#include "ipring.h"

/* Returns whether the frames end the hello, and then name is set, to "" if there is none. */
bool quic_add_frames(struct partial_hello *hello, struct quic_cursor frames,
		     char name[IPRING_SERVER_NAME_SIZE]);

/* The same for a UDP payload, which may be several datagrams that GSO or GRO has joined. */
bool quic_add_payload(struct gatherer *gatherer, const struct stream *stream, const uint8_t *bytes,
		      size_t len, char name[IPRING_SERVER_NAME_SIZE]);
