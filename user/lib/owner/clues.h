/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Loads and attaches the programs on sockets, and reads what they tell. */
#include "ipring.h"
#include "owners/clue.h"

/* Returns 0 to go on, or a negative errno. */
typedef int (*clue_visitor)(void *ctx, const struct clue *clue);

/* Starts zeroed, with visit and ctx set. */
struct clues {
	clue_visitor visit;
	void *ctx;
	struct memos *memos;
	uint32_t home; /* the watched network namespace, as in a clue */
	int ring_fd;

	struct owners_bpf *skeleton;
	struct ring_buffer *reader;
	uint64_t until_ns;
};

/* Call in the watched network namespace. clues_close() is due even if this fails. */
int clues_open(struct clues *clues, int handovers_fd, struct ipring_error *error);
void clues_close(struct clues *clues);

/* Shows the waiting clues to visit, up to the first that is later than until_ns. */
int clues_read(struct clues *clues, uint64_t until_ns);

/* Shows to visit who has each socket open, unless the memos say that this has been told. */
int clues_scan(struct clues *clues);
