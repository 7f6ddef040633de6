/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Finds the socket, and so the process, at each end of a packet, and picks one of the two. */
#include "flows.h"
#include "sighting.h"

struct ownership {
	const struct ipring_owner *owner;
	uint64_t connection;
	bool from_owner;
};

/* home is the watched network namespace. */
struct ownership join(struct flows *flows, const struct sighting *sighting, uint32_t home);
