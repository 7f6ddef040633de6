/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* What every part of the command shares. */
#include <ipring.h>

#include "run/clock.h"
#include "run/messages.h"

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define likely(test)	  __builtin_expect(!!(test), 1)
#define unlikely(test)	  __builtin_expect(!!(test), 0)

static inline struct ipring_stats stats_of(const struct ipring *capture)
{
	struct ipring_stats stats = { .size = sizeof(stats) };

	ipring_stats(capture, &stats);
	return stats;
}

/* Whether the frame was kept with both of its MAC addresses. */
static inline bool has_link_addresses(const struct ipring_packet *packet)
{
	return packet->link_len && packet->frame_captured >= 12;
}

struct options;
int command_capture(struct options *options); /* attach and read */
int command_top(struct options *options);
int command_bench(struct options *options);
int command_detach(struct options *options);
int list_interfaces(const struct options *options);
