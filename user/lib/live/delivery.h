/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Turns a round's records and sums into what the handlers take, and dispatches them. */
#include "interfaces.h"
#include "merge.h"
#include "source.h"
#include "sums.h"

struct delivery {
	/* Borrowed, and set by the owner. The rest starts zeroed. */
	struct ipring *capture;
	struct interfaces *interfaces;
	const struct boot_clock *clock;
	const enum ipring_hook *incoming_hook;

	struct ipring_packet packet;
	uint32_t packet_ifindex; /* for which packet.iface holds; 0 has it looked up again */
	uint64_t last_boot_ns;
	bool had_records; /* since the owner last cleared this */
	bool told_of_unread;
};

/*
 * Goes on with the round that merge_begin() began. Returns true at its end, or false as soon as the
 * capture has delivered until packets in all, or must halt.
 */
bool deliver_round(struct delivery *delivery, struct merge *merge, uint64_t until);

/* The same for the round's sums, each of which takes the budget of one packet. */
bool deliver_sums(struct delivery *delivery, struct sums *sums, uint64_t watermark, uint64_t until);
