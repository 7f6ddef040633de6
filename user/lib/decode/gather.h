/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Puts hellos together from pieces that come in any order: TCP segments, or QUIC's frames. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "quic_initial.h"

/* One way of a connection, where it is seen: a packet that passes twice gets its name twice. */
struct stream {
	uint8_t src[16], dst[16];
	uint64_t path; /* a hash of the interface, VLANs and tunnels: tenants may share addresses */
	uint16_t sport, dport;
	uint8_t family, protocol;
	uint16_t direction;
};

struct partial_hello {
	struct stream stream;
	uint8_t *bytes;
	uint32_t len;		/* so many bytes from the start have no gap */
	uint32_t seq, from;	/* TCP's: the number of bytes[0], and the offset of the hello */
	struct quic_id keys_id; /* QUIC's: the connection id that its keys come from */
	bool awaited;		/* it counts as unnamed unless it is finished. True at first */
	bool finished;

	/* The gatherer's own. */
	uint8_t *present; /* a bit for each byte */
	uint32_t size;
	uint64_t serial; /* the oldest has the lowest, and a free place 0 */
};

struct gatherer;

struct gatherer *gatherer_new(size_t memory);
/* Accepts NULL. */
void gatherer_free(struct gatherer *gatherer);

uint64_t stream_hash(const struct stream *stream);

/* Or NULL. A finished hello is found too, until its place is needed. */
struct partial_hello *gather_find(struct gatherer *gatherer, const struct stream *stream);

/* An empty hello, in place of the stream's last one or else of an old one. Never NULL. */
struct partial_hello *gather_begin(struct gatherer *gatherer, const struct stream *stream);

/* Returns whether hello->len grew. Bytes past HELLO_MAX are left out. */
bool gather_add(struct partial_hello *hello, uint64_t offset, const uint8_t *bytes, size_t len);

/* Does without the bytes before offset, which is at most HELLO_MAX. They must not be read. */
void gather_skip(struct partial_hello *hello, uint32_t offset);

/* The hello has been read, so its bytes go. If they come again, they are gathered again. */
void gather_finish(struct partial_hello *hello);

/* How many awaited hellos have lost their place, or still wait. */
uint64_t gather_unfinished(const struct gatherer *gatherer);
