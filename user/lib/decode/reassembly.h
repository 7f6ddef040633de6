/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Puts IP fragments together, in fixed memory and in time that depends only on their length. */
#include "ipring.h"

struct reassembly;

struct reassembly *reassembly_new(size_t memory);
void reassembly_free(struct reassembly *reassembly);

/*
 * Takes a decoded fragment, and returns what to deliver: the datagram that it completes, the
 * fragment itself if it is cut short, malformed or in conflict with an earlier one, or NULL.
 */
struct ipring_packet *reassembly_add(struct reassembly *reassembly, struct ipring_packet *fragment);

/* At the end of a capture: counts what still waits as incomplete, or as duplicates. */
void reassembly_give_up(struct reassembly *reassembly);

void reassembly_stats(const struct reassembly *reassembly, struct ipring_stats *stats);
