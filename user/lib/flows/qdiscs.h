/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * The counters of each interface's root qdisc, which include its children's. Reading them takes the
 * kernel's network lock, which others can hold for seconds, so a thread does it on request.
 */
#include <stdint.h>

#include "worker.h"

struct qdisc {
	uint32_t ifindex, handle;
	uint64_t packets, bytes; /* that have left, with their link headers */
	uint32_t drops;		 /* wraps */
	uint32_t backlog;	 /* bytes */
	bool sums_queues;	 /* it has no counts of its own, but adds up those of its queues */
};

struct qdiscs {
	/* The answer, which belongs to the thread until qdiscs_answered(). */
	struct qdisc *all; /* by ifindex */
	uint32_t count, capacity;
	uint64_t read_ns; /* by monotonic_ns() */

	struct nl_sock *socket;
	struct worker worker;
};

/* Takes zeroes; reads a first answer in the thread's namespace. qdiscs_close() is due anyway. */
int qdiscs_open(struct qdiscs *qdiscs);
void qdiscs_close(struct qdiscs *qdiscs);

/* Never waits. The first call starts the thread, so privileges must be gone by then. */
int qdiscs_ask(struct qdiscs *qdiscs);
bool qdiscs_answered(const struct qdiscs *qdiscs);

/* NULL if the last request has no answer, or none for this interface. */
const struct qdisc *qdiscs_find(const struct qdiscs *qdiscs, uint32_t ifindex);
