/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The benchmark's traffic: bursts of made-up frames, or a TCP stream. */
#include <net/ethernet.h>
#include <sys/socket.h>

#include "observe.h"
#include "testbed.h"

#define BURST_MAX 1024

struct workload {
	enum preset preset;
	enum direction direction;
	enum bench_family family;
	uint32_t frame_size;
	uint32_t flows;
	uint64_t rate; /* packets a second, or 0 for a flood */
	unsigned int senders;
	uint64_t duration_ns;
	const struct observed *observed; /* if set, it replaces the fields up to flows */
};

struct burst {
	unsigned int count;
	unsigned int incoming; /* the first frames come in, and the rest go out */
	uint64_t next_number;
	struct mmsghdr messages[BURST_MAX];
	struct iovec vectors[BURST_MAX][3];
	struct virtio_net_hdr offloads[BURST_MAX];
	uint8_t frames[BURST_MAX][ETH_FRAME_LEN];
};

/* The sockets that one sender has on one pair, by enum end. */
struct path {
	int fds[2];
};

/* Fills a burst, which begins zeroed, with its next count frames. */
void burst_fill(struct burst *burst, const struct workload *workload, unsigned int count);

int path_open(struct path *path, const struct pair *pair, const struct workload *workload);
void path_close(const struct path *path);
int path_send(const struct path *path, struct burst *burst);

#define STREAM_BURST_BYTES (1 << 20)
int path_stream(const struct path *path, enum direction direction);
