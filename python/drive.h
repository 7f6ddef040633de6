/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * Drives a Sniffer's capture. The GIL is held while draining, and released while opening, waiting
 * and closing.
 */
#include "state.h"

/* A failure leaves an exception set. */
void open_capture(struct sniffer *self, struct arguments *arguments);
void close_capture(struct sniffer *self);
bool ended(const struct sniffer *self);

/* One drain, after waiting for work if asked to. Returns -1 with an exception set. */
int step(struct sniffer *self, unsigned int budget, bool wait);
