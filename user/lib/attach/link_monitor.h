/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * A thread that follows interfaces as they come, go and are renamed. Attaching and detaching wait
 * for the kernel's network lock, at times for seconds, while the reader may wait for its output.
 * On separate threads, neither holds up the other.
 */
#include <pthread.h>

#include "link_table.h"

struct link_monitor {
	struct link_table links;
	struct changes changes;
	struct nl_sock *events;
	struct pollfd netns_end; /* has an event when the namespace's owner may have gone */
	int finish_fd;
	pthread_t thread;
	pid_t opener;  /* 0 until link_monitor_open() */
	pid_t starter; /* the process that has the thread, or 0 */
	atomic_bool busy, finished;
};

/*
 * Steps into the network namespace, and selects the interfaces. These three fail with
 * links.error set. link_monitor_close() is due even then.
 */
int link_monitor_open(struct link_monitor *monitor, const struct ipring_options *options,
		      const struct hooks_request *request, const struct boot_clock *clock,
		      int wake_fd);
/* Attaches the program, which must have been loaded by now. */
int link_monitor_attach(struct link_monitor *monitor);
/* The thread gets the caller's credentials, so call this after giving up privileges. */
int link_monitor_start(struct link_monitor *monitor);

/* Asks the thread to end, and tells whether all its changes are posted. If not, wake_fd will. */
bool link_monitor_finish(struct link_monitor *monitor);

/* Bit n: capability n is still needed. */
uint64_t link_monitor_capabilities(const struct link_monitor *monitor);

/* Whether this process is a child of the one that opened it, whose capture must go on. */
bool link_monitor_is_forked(const struct link_monitor *monitor);

void link_monitor_close(struct link_monitor *monitor);
