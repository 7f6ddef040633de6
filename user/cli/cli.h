/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* What every part of the command shares. */
#include <ipring.h>
#include <sys/stat.h>

#include "clock.h"

#include "mac.h"
#include "macros.h"

static inline struct ipring_stats stats_of(const struct ipring *capture)
{
	struct ipring_stats stats = { .size = sizeof(stats) };

	ipring_stats(capture, &stats);
	return stats;
}

static inline bool is_same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* What ipring_inner() takes for this source; 0 if tunnels stay closed. */
static inline uint32_t tunnel_flags(const struct ipring_options *source)
{
	return source->flags & (IPRING_TUNNELS | IPRING_UDP_IS_VXLAN);
}
