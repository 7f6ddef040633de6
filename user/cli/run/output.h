/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Gathers whole records, lines or pcapng blocks, and writes them in large pieces. */
#include <errno.h>
#include <signal.h>

#include "cli.h"

/* There is always this much room at the cursor. Only the part that is used takes memory. */
#define OUTPUT_RECORD_MAX (8 << 20)

struct output {
	union {
		struct {
			char *cursor, *flush_at;
		};
		struct ipring_buffer blocks; /* the same two, for an ipring_writer */
	};
	char *buffer; /* the first byte that is not flushed */
	char *memory; /* to free() */
	int fd;
	const char *name; /* for messages */
	bool may_block;
	int error; /* negative errno of the failed write; nothing is written after it */
	volatile uint64_t written;     /* bytes so far */
	volatile sig_atomic_t cut_off; /* by the watchdog, which makes the next write fail */

	/* Packets that were never written, and how to count them in the buffer's unwritten end. */
	uint64_t lost;
	uint64_t (*count_lost)(struct output *output, size_t written, size_t len);

	/* If set, a flush calls this instead of writing. It moves buffer, and may move the cursor.
	 */
	void (*hand_over)(struct output *output);
	void *sink; /* for hand_over to use */

	/* Called each second that a write is blocked. */
	void (*on_stall)(struct output *output);
	bool told_of_waiting; /* for on_stall to use */
};

int output_open(struct output *output, int fd, const char *name);
/* For whole packets: writes larger pieces, and makes a pipe large enough for them. */
void output_expect_bulk(struct output *output);
/* Shows a pipe's reader the end, without waiting for ours. */
void output_hang_up(struct output *output);
void output_close(struct output *output);
void output_flush(struct output *output);

/* As when "ipring | head" has shown enough. That is no failure. */
static inline bool output_reader_left(const struct output *output)
{
	return output->error == -EPIPE || output->error == -ECONNRESET;
}

/* Says why the output is incomplete, if it is and its reader has not left. */
int output_check(const struct output *output);

/* Whether the descriptor leads to the same file, pipe or terminal as the output. */
bool output_shares(const struct output *output, int fd);

/* Ends the record that was written from the cursor on. */
static inline void output_commit(struct output *output, char *end)
{
	output->cursor = end;
	if (unlikely(end >= output->flush_at))
		output_flush(output);
}
