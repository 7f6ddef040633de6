/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * A thread that follows interfaces as they come, go and are renamed. Attaching and detaching wait
 * for the kernel's network lock, at times for seconds, while the reader may wait for its output.
 * Apart, neither holds up the other.
 */
#include <pthread.h>

#include "watches.h"

struct follower {
	struct watches watches;
	struct changes changes;
	struct nl_sock *news;
	struct pollfd netns_end; /* has an event when the namespace's owner may have gone */
	int finish_fd;
	pthread_t thread;
	pid_t opener;  /* 0 until follower_open() */
	pid_t starter; /* the process that has the thread, or 0 */
	atomic_bool busy, finished;
};

/*
 * Steps into the network namespace, and selects the interfaces. These three fail with
 * watches.error set. follower_close() is due even then.
 */
int follower_open(struct follower *follower, const struct ipring_options *options,
		  const struct hooks_request *request, const struct boot_clock *clock, int wake_fd);
/* Attaches the program, which has been loaded since. */
int follower_attach(struct follower *follower);
/* The thread gets the caller's credentials, so this waits until privileges have been given up. */
int follower_start(struct follower *follower);

/* Asks the thread to end, and tells whether all its changes are posted. If not, wake_fd will. */
bool follower_finish(struct follower *follower);

/* Bit n: capability n is still needed. */
uint64_t follower_capabilities(const struct follower *follower);

/* Whether this process is a child of the one that opened it, whose capture must go on. */
bool follower_is_forked(const struct follower *follower);

void follower_close(struct follower *follower);
