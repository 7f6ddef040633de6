/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* What a Sniffer holds, and a Flows, which is a sniffer that feeds a flow table. */
#include "arguments.h"
#include "deadline.h"

#define SHARED_ORIGINS 64
#define SHARED_OWNERS  256

struct sniffer {
	PyObject head;
	struct ipring *capture;
	struct ipring_flows *flows;	 /* NULL in a Sniffer */
	PyObject *callbacks[DIRECTIONS]; /* by enum ipring_direction */
	/* Without callbacks: a list of packets or records. The user has had the first "taken". */
	PyObject *items;
	Py_ssize_t taken;
	uint32_t flags; /* as in the options */
	/* What recent packets share, by the slots of their interfaces and owners. */
	struct shared_origin {
		uint64_t serial;
		PyObject *origin;
	} origins[SHARED_ORIGINS];
	PyObject *owners[SHARED_OWNERS];
	PyObject *notices;
	struct ipring_stats stats;
	uint64_t listen_overflows; /* when it was closed */
	PyObject *drop_counter;
	uint64_t drops_told;
	time_t told_at;
	PyObject *feed; /* as in struct arguments */
	struct deadline deadline;
	pid_t reader_pid; /* the process that made it, or a forked child that has read from it */
	unsigned long busy_thread;
	bool busy, closing, failure_due, flows_finished;
};
