/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * Follows a path as the kernel would, but through no symbolic link that another user has planted.
 * openat2() cannot do this: it follows every link or none, and /var/run and /dev/stdout are links.
 */
#include <limits.h>

#include "run/privileges.h"

/* Whose files and links may be used, besides root's and our own. */
struct trust {
	bool everyone;
	struct user users[2]; /* the one we become, and the one who ran sudo */
};

struct resolved {
	int directory;		 /* for the caller to close */
	char name[NAME_MAX + 1]; /* in it; need not exist */
	bool is_descriptor;	 /* a link in /proc to an open file, as /dev/stdout is */
	struct user linked_by;	 /* if its change is set: a user whose link was followed */
	uid_t untrusted_uid;	 /* who owns the link that was refused, or 0 */
};

void trust_callers(struct trust *trust, const struct user *user);
bool is_trusted(const struct trust *trust, uid_t owner);

/* Silent. Returns -EACCES for an untrusted user's link. */
int resolve(const char *path, const struct trust *trust, struct resolved *resolved);

/*
 * Opens the directory of the path's last name, and sets *name to that. Only root, who has rights
 * to lend, is kept from other users' links. Returns a descriptor or a negative errno, silently.
 */
int resolve_parent(const char *path, const struct trust *trust, struct resolved *resolved,
		   const char **name);

/* Says why the path cannot be written, and returns the error. */
int cannot_resolve(const char *path, const struct resolved *resolved, int cause);
/* The same, when the user in linked_by may not write where the link leads. */
int refuse_link(const char *path, const struct resolved *resolved);
