/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Tells the user of errors, notices and drops, as exceptions and warnings. */
#include "state.h"

/* Adds DropWarning. Returns -1 with an exception set. */
int drop_warning_add_type(PyObject *module);

/* Returns NULL. */
PyObject *raise_error(const struct sniffer *self, int err, const char *message);

/* Kept for give_warnings(): a warning can be an exception, which a packet must not follow. */
void keep_notice(void *ctx, const char *message);

/* Drops are told at most once a second, and at the end. Returns -1 with an exception set. */
int give_warnings(struct sniffer *self);

/* The last counters, once the capture is closed. */
struct ipring_stats stats_of(struct sniffer *self);
