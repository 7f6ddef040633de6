/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The capture loops that are compared. Each runs in a process of its own until SIGINT. */
#include "options.h"

/* In memory shared with the benchmark. */
struct counters {
	uint64_t packets[2]; /* in, out */
	uint64_t bytes;
	uint32_t address_hash;
	uint64_t dropped; /* at the end */
	bool ready;
};

struct reader_settings {
	const char *interface;
	enum bench_family family;
	size_t buffer_size;
	uint32_t latency_ms; /* 0 for at once */
	uint32_t snaplen;    /* of the frame; 0 for headers */
};

typedef int (*reader)(const struct reader_settings *settings, struct counters *counters);
int read_with_ipring(const struct reader_settings *settings, struct counters *counters);
int read_with_tpacket(const struct reader_settings *settings, struct counters *counters);
int read_with_recvfrom(const struct reader_settings *settings, struct counters *counters);
