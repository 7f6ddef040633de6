/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * The recent packets that the flight recorder holds, as pcapng blocks, oldest first. Its times are
 * the recorder's, which do not step. A position counts the bytes of all chunks so far.
 */
#include "cli.h"
#include "write/storage.h"

#define NOTED_OWNERS	4096
#define BLOCK_ALIGNMENT 16

/* Where the newest chunk has a copy of an interface or an owner, if generation is the window's. */
struct noted {
	uint64_t serial, generation;
	uint32_t offset;
};

struct window {
	char *cursor, *limit; /* in the newest chunk */
	uint64_t latest_ns;   /* of the newest chunk */
	int64_t clock_offset; /* a packet's time less the window's */
	uint64_t generation;
	struct noted *interfaces; /* by slot */
	uint32_t interface_count;
	struct noted *owners; /* NOTED_OWNERS of them by slot, or NULL until a packet has one */
	struct ipring_writer *encoder; /* for the caller to set before the first packet */

	uint64_t before_ns;
	struct chunks chunks;
	struct chunk_list held;
	struct chunk *newest; /* or NULL */

	uint64_t end;	     /* the position of the next chunk */
	uint64_t read;	     /* for the caller to raise: what lies before has been taken */
	uint64_t owed;	     /* for the caller to set: what lies before is kept until it is taken */
	uint64_t given_up;   /* what lies before has gaps */
	uint64_t evicted_ns; /* for the caller to clear: the latest time that had no room, or 0 */

	alignas(BLOCK_ALIGNMENT) char scratch[IPRING_BLOCK_MAX]; /* where a block is made */
};

/* What window_take() finds. It is valid until the next call on the window. */
struct held {
	uint64_t time_ns;
	uint64_t drops;
	const char *block; /* or NULL for drops */
	uint32_t len;
	struct ipring_packet packet; /* only its time, interface, owner and connection */
};

/* The window begins zeroed. */
void window_init(struct window *window, uint64_t before_ns, size_t memory);
void window_free(struct window *window);

void window_set_clock_offset(struct window *window, int64_t offset);

/*
 * Both are silent. They fail with -EAGAIN while all memory is owed, and with -EMSGSIZE for a packet
 * that is larger than the memory. comment may be NULL.
 */
int window_add_packet(struct window *window, const struct ipring_packet *packet,
		      const char *comment);
int window_add_drops(struct window *window, uint64_t time_ns, uint64_t count);

/* Of what will be added next. */
uint64_t window_position(const struct window *window);
/* Takes the oldest packet or count of drops before this position. False if there is none. */
bool window_take(struct window *window, uint64_t until, struct held *held);
