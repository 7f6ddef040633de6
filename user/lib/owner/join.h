/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Finds the socket, and so the process, at each end of a packet, and picks one of the two. */
#include "lookup_key.h"
#include "tuples.h"

struct ownership {
	const struct ipring_owner *owner;
	uint64_t connection;
	bool from_owner;
};

/* home is the watched network namespace. */
struct ownership join(struct tuples *tuples, const struct lookup_key *key, uint32_t home);
