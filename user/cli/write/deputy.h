/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Child processes that act with other privileges than ours. */
#include "run/privileges.h"

/* Runs the test as the user, without capabilities. Only those credentials can tell what it may. */
bool holds_as_user(const struct user *user, bool (*test)(const void *ctx), const void *ctx);

/*
 * Keeps our present privileges for errands, so that the process that parses packets need not.
 * It sees ctx as it was at the start, and takes nothing from us but the errand's number.
 */
struct deputy {
	int (*run)(void *ctx, int errand); /* returns 0 or a negative errno, silently */
	void *ctx;
	pid_t pid; /* 0 if none is waiting */
	int socket;
};

int deputy_start(struct deputy *deputy);
/* Runs the errand, in this process if no deputy was started. Silent. */
int deputy_ask(struct deputy *deputy, int errand);
/* The same, for the last errand. */
int deputy_run(struct deputy *deputy, int errand);
void deputy_dismiss(struct deputy *deputy);
