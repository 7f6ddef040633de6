/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * A child process that keeps our present privileges, to change a file later in a directory that
 * is closed to the user we become. setfsuid() could do that only if the process that parses packets
 * kept the right to become root again.
 * It sees ctx as it was at the start, and takes nothing from us but the request's number.
 */
#include <sys/types.h>

struct root_helper {
	int (*run)(void *ctx, int request); /* returns 0 or a negative errno, silently */
	void *ctx;
	pid_t pid; /* 0 if none is waiting */
	int socket;
};

int root_helper_start(struct root_helper *helper);
/* Runs the request, in this process if no helper was started. Silent. */
int root_helper_ask(struct root_helper *helper, int request);
/* The same, for the last request. */
int root_helper_run(struct root_helper *helper, int request);
void root_helper_dismiss(struct root_helper *helper);
