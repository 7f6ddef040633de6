/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * Private networks for the benchmark. They have no names and no way out, so they end with this
 * process, however it ends.
 */
#include <netinet/in.h>
#include <stdint.h>

#define PAIR_INTERFACE "bench0"
#define NEAR_ADDRESS   "192.0.2.1"
#define FAR_ADDRESS    "192.0.2.2"

/* A veth pair, each end in a namespace of its own. A contender watches the near end. */
enum end { FAR, NEAR };

struct pair {
	int netns[2]; /* by enum end */
};

int pair_create(struct pair *pair);
int pair_enter(const struct pair *pair, enum end end);

/* What the near end has received and sent, or 0 after saying why that is unknown. */
uint64_t pair_packets(const struct pair *pair);

struct sockaddr_in pair_address(enum end end, uint16_t port);

/* The CPUs that this process was allowed at its first call. */
unsigned int cpu_count(void);
void pin_to_cpu(unsigned int nth);
