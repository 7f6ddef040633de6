/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Decides when the reader's next round begins. docs/batches.md has a table of the states. */
#include <stdbool.h>
#include <stdint.h>

#include "merge.h"
#include "source.h"

enum reader_state {
	READER_ASLEEP,	  /* no timer runs: the next packet wakes the reader */
	READER_FLOWING,	  /* the timer wakes it within the latency, or a backlog does sooner */
	READER_DOZING,	  /* a round was empty, and one more checks that no packet has slipped by */
	READER_IMMEDIATE, /* every packet wakes it; this state is never left */
};

struct waker {
	enum reader_state state;
	struct ipring *capture;
	struct control *control; /* set by waker_start() */
	size_t backlog_limit;	 /* likewise */
	uint64_t period_ns;
	uint64_t hold_ns; /* how long a round waits for the socket events of its packets */
	int timer_fd;
};

/* waker_close() is due even if this fails. */
int waker_open(struct waker *waker, struct ipring *capture, const struct ipring_options *options);
void waker_start(struct waker *waker, struct control *control, size_t backlog_limit);
void waker_close(struct waker *waker);

/* Call before the round takes its watermark. */
void waker_begin_round(struct waker *waker);

/* For a round that could not begin because a CPU was in the middle of a record. */
void waker_retry_soon(struct waker *waker);

/* Returns true, with a wake-up arranged, while the round must wait before it is delivered. */
bool waker_holds_round(struct waker *waker, const struct merge *merge, uint64_t now_ns);

/* Arranges the next wake-up, or returns true if another round must follow at once. */
bool waker_end_round(struct waker *waker, const struct merge *merge, bool had_records,
		     uint64_t now_ns);
