/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The benchmark's traffic: bursts of made-up frames, or a TCP stream. */
#include <net/ethernet.h>
#include <sys/socket.h>

#include "observe.h"
#include "testbed.h"

#define BURST_MAX 1024

struct preset {
	const char *name;
	const char *noun;	   /* what is sent, for a sentence */
	bool is_stream;		   /* real TCP, to which nothing below applies */
	uint32_t frame_size;	   /* or 0 for the smallest */
	uint32_t flows;		   /* or 0 for the default */
	uint64_t bytes_per_second; /* or 0 for a flood */
	enum direction direction;
	bool only_tcp;		      /* or else half of the flows are UDP */
	const struct frame_kind *mix; /* if set, frames are drawn from these */
	unsigned int mix_count;
	/* For frames with a tag or in a tunnel: how to write one, and the bytes that this adds. */
	typeof(put_frame) *put;
	unsigned int (*added_len)(uint8_t family);
};

/* In the order of these names. */
#define PRESET_NAMES "flood|download|bulk|mix|vxlan"
extern const struct preset presets[];

struct workload {
	const struct preset *preset;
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
