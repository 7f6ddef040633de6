/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * QUIC's Initial packets (RFC 9000, 9001 and 9369). They are encrypted, but with keys that anyone
 * can derive from a connection id in the client's first packet.
 */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "quic.h"

#define QUIC_ID_MAX 20

struct quic_id {
	uint8_t len, bytes[QUIC_ID_MAX]; /* zeros past len */
};

struct quic_initial {
	const uint8_t *bytes;
	size_t len, number_at; /* the packet number is the first of what is protected */
	enum quic_family family;
	struct quic_id destination, source;
};

/* The bytes that are left to read. */
struct quic_cursor {
	const uint8_t *at, *end;
};

/* Loads the crypto library, without which no packet opens. Returns NULL, or why it could not. */
const char *quic_load_crypto(void);

/* These return false, or NULL, if too few bytes are left. */
bool quic_take_number(struct quic_cursor *cursor, uint64_t *number);
const uint8_t *quic_take_bytes(struct quic_cursor *cursor, uint64_t len);

/* Returns false unless the bytes begin with a whole Initial packet. */
bool quic_parse_initial(const uint8_t *bytes, size_t len, struct quic_initial *packet);

/*
 * Decrypts a client's packet into room, which has packet->len bytes. Returns false if it was not
 * made with the keys of this id.
 */
bool quic_open_initial(const struct quic_initial *packet, const struct quic_id *id, uint8_t *room,
		       struct quic_cursor *frames);
