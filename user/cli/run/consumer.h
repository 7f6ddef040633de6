/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* One thing that a run does with its packets, such as printing lines or writing a file. */
#include "output.h"
#include "privileges.h"

#define CONSUMERS_MAX 8

/* Everything but on_packet is optional. */
struct consumer {
	ipring_handler on_packet;
	/* Lets the kernel add up packets, if this is the run's only consumer. */
	void (*on_sum)(void *ctx, const struct ipring_sum *sum);
	void *ctx; /* for on_packet and for every step */
	/* The run flushes it in time, watches its reader, and counts what it loses. */
	struct output *output;
	bool prints_lines; /* on standard output, where a progress line would be in their way */

	/* What it needs of the capture. A run asks for the most that any consumer needs. */
	uint32_t flags;	       /* enum ipring_flags */
	uint32_t snaplen;      /* 0 for headers; the user's -s wins */
	uint64_t capabilities; /* bit n keeps capability n; open may still set it */

	/* The capture is open and we are still root, about to become user. */
	int (*open)(void *ctx, struct ipring *capture, const struct user *user);
	/* Privileges are gone. Only another consumer's begin can still make the start fail. */
	int (*begin)(void *ctx);
	/* After each drain. */
	int (*drained)(void *ctx);
	/*
	 * After the last packet, however the run ends, if begin has succeeded. capture_failed: the
	 * packets ended with an error, such as a damaged file.
	 */
	int (*end)(void *ctx, bool capture_failed);
	/* Last of all, also if the run never started. failed: anything in the run has failed. */
	int (*close)(void *ctx, bool failed);

	/* A drain also follows at this monotonic_ns(), and with reads_keys on any input. */
	const uint64_t *due_ns;
	bool catches_up; /* the drain at due_ns takes the whole backlog */
	bool reads_keys;
	/* Takes over the notices and drop reports, for a consumer that owns the screen. */
	void (*on_notice)(void *ctx, const char *message);
	/* For the same: if owners cannot be told, this hears why, and the run goes on without. */
	void (*on_no_owners)(void *ctx, const char *why);
};

/* A run's consumers, which get each packet and each step in this order. */
struct consumers {
	struct consumer all[CONSUMERS_MAX];
	unsigned int count;
};

#define for_each_consumer(consumer, consumers)                \
	for (struct consumer * (consumer) = (consumers)->all; \
	     (consumer) < (consumers)->all + (consumers)->count; (consumer)++)

/* Returns the next consumer, zeroed, for the caller to fill. */
struct consumer *consumers_add(struct consumers *consumers);

/* Sets the handler and its context, and adds what the consumers need of the capture. */
void consumers_configure(struct consumers *consumers, struct ipring_options *library);

/* Closes each. Returns err, which is how the run went, or else the first error of closing. */
int consumers_close(struct consumers *consumers, int err);
