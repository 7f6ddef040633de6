/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Gives up root, once the hooks are attached and before a packet is parsed. */
#include <sys/types.h>

#include "cli.h"

struct user {
	bool change; /* false to stay who we are */
	uid_t uid;
	gid_t gid;
};

/* The one that -Z names, if name is not NULL, or else the one who ran sudo. */
int choose_user(const char *name, struct user *user);

/*
 * Runs the test with the user's rights to files, and without capabilities. To ask about those
 * rights it calls may_access(), since access() answers for the real user, who stays root.
 */
bool holds_as_user(const struct user *user, bool (*test)(const void *ctx), const void *ctx);
/* Sets errno if not. */
bool may_access(int directory, const char *path, int mode);

/*
 * Becomes the user, and gives up every capability but those with a bit in capabilities, whoever
 * started us. Capabilities belong to a thread, so call it before there is a second one.
 */
int drop_privileges(const struct user *user, uint64_t capabilities);
