/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The host's own networks, which give a direction to packets that were stored without one. */
#include "ipring.h"

struct local_networks {
	struct network {
		uint8_t address[16];
		uint8_t bits;
		bool ipv6;
	} * networks; /* to free() */
	size_t count;
};

/* text is "NET[,NET...]". */
int local_parse(struct local_networks *local, const char *text, struct ipring_error *error);

/* A packet with both ends local, or neither, has none. */
enum ipring_direction local_direction(const struct local_networks *local,
				      const struct ipring_packet *packet);
