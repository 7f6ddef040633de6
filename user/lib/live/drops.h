/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Loads bpf/drops.bpf.c, as one more writer of a capture's records. */
#include "drop_names.h"
#include "loader.h"

/* Starts zeroed. */
struct drops {
	struct drops_bpf *skeleton; /* NULL without IPRING_DROPS */
	struct drop_names names;
	uint64_t told_misses;
};

/* Reports in capture->error. drops_close() is due even if this fails. */
int drops_open(struct drops *drops, struct ipring *capture, const struct program *program,
	       int netns_fd);
void drops_close(struct drops *drops);

/* Gives a notice if the kernel has skipped the program, and again at ten times as many skips. */
void drops_report_misses(struct drops *drops, struct ipring *capture);
