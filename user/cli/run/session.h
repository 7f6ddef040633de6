/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Runs one capture, live or from a file, from opening to the last line on standard error. */
#include "args/options.h"
#include "output.h"
#include "privileges.h"

/* What takes the packets. Each step is optional, and returns an exit status, having said why. */
struct consumer {
	ipring_handler on_packet;
	void *ctx;
	/* If set, it is flushed in time, and its failure or its reader's leaving ends the session.
	 */
	struct output *output;

	/* The capture is open and we are still root, about to become user. */
	int (*open)(void *ctx, struct ipring *capture, const struct user *user);
	/* Bit n keeps capability n. It is read after open, which may set it. */
	uint64_t capabilities;
	/* Privileges are gone, and nothing else can make the start fail. */
	int (*begin)(void *ctx);
	/* After each drain. */
	int (*drained)(void *ctx);
	/* After the last packet, however the session ends, if begin has succeeded. */
	int (*end)(void *ctx);

	/* A drain also follows at this monotonic_ns(), and with reads_keys on any input. */
	const uint64_t *due_ns;
	bool reads_keys;
	/* Takes over the notices and drop reports, for a consumer that owns the screen. */
	void (*on_notice)(void *ctx, const char *message);
};

int session_run(const struct options *options, const struct consumer *consumer);

/* Whether a signal has asked for the end. */
bool session_stopping(void);

/* For a consumer's end step: whether the packets ended with an error, such as a damaged file. */
bool session_capture_failed(void);
