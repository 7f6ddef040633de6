/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The owners of a live capture's packets. docs/owners.md explains how they are found. */
#include "live/clock.h"
#include "source.h"

struct owners;

/*
 * Call in the watched network namespace. Sets *owners before anything else can fail, and reports in
 * capture->error. The clock is borrowed.
 */
int owners_open(struct owners **owners, struct ipring *capture, const struct boot_clock *clock,
		int owner_changes_fd, bool watches_loopback);
/* Accepts NULL. */
void owners_close(struct owners *owners);

/*
 * Takes in what has happened to sockets up to now. Packets up to delivered_ns are done with.
 * Returns whether it should be called again soon, or a negative errno with capture->error set.
 */
int owners_catch_up(struct owners *owners, uint64_t delivered_ns);

/* A hint that the records from next to end are about to get their owners. */
void owners_expect(struct owners *owners, const uint8_t *next, const uint8_t *end);

/* These set owner, from_owner and connection. The packet is decoded. */
void owners_attribute_packet(struct owners *owners, struct ipring_packet *packet);
void owners_attribute_sum(struct owners *owners, struct ipring_sum *sum);
/* Also goes by its socket, since a packet may be discarded before any hook has seen its tuple. */
void owners_attribute_discarded(struct owners *owners, struct ipring_packet *packet,
				const struct discard *discard);
