/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The command's division of --memory. A process has one run, so it has one budget. */
#include "memory_bound.h"

/*
 * Adds the capture's needs to those in the plan, and fixes the shares. Call it before any consumer
 * is made. given is --memory, or 0.
 */
int budget_settle(struct memory_plan *plan, const struct ipring_options *capture, size_t given);

/* Only asks whether budget_settle() would fail, and why. */
int budget_check(struct memory_plan *plan, const struct ipring_options *capture, size_t given,
		 struct ipring_error *error);

/* The bytes that a part may take, or MEMORY_UNBOUNDED. */
size_t memory_share(enum memory_part part);

/* Hands the library its parts' shares. */
void budget_configure(struct ipring_options *capture);
